#!/usr/bin/env python3
"""Asks `dbkv find` and a real MongoDB the same random queries, and prints where they differ.

    testing/mongodb/compare.py DBKV MONGOD [SEEDS]

It needs pymongo. The values leave out what docs/documents.md lists as differences: objects have one
field, always of the same name, and no path has a numeric part.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

from pymongo import MongoClient
from pymongo.collection import Collection

FIELDS = ["a", "a", "b", "c", "a.x"]
TEXTS = ["", "a", "ab", "Ab", "a\nb", "b\n", "a 1", "é"]
PATTERNS = ["^a", "b$", "^a.b", "^ab?$", r"\d", r"^\w+$", r"a\b", "[^a]", "^b", "É|x"]
QUERIES = 200


def value(draw: random.Random, depth: int) -> Any:
    kind = draw.randrange(10 if depth else 6)
    if kind == 6:
        return {"x": value(draw, depth - 1)}
    if kind > 6:
        return [value(draw, depth - 1) for _ in range(draw.randrange(4))]
    return draw.choice([[None, True, False], [0, 1, 2], [0, 1, 2], [0.5, 1.0], TEXTS, TEXTS][kind])


def condition(draw: random.Random, depth: int) -> dict[str, Any]:
    values = [value(draw, 1) for _ in range(draw.randrange(3))]
    choices: list[dict[str, Any]] = [
        {draw.choice(["$eq", "$ne"]): value(draw, 1)},
        {draw.choice(["$gt", "$gte"]): value(draw, 0), **draw.choice([{}, {"$lt": value(draw, 0)}])},
        {draw.choice(["$in", "$nin", "$all", "$all"]): values},
        {"$exists": draw.random() < 0.5},
        {"$size": draw.randrange(3)},
        {"$regex": draw.choice(PATTERNS), "$options": draw.choice(["", "i", "m", "s"])},
    ]
    if depth:
        inner = condition(draw, depth - 1)
        choices += [{"$not": inner}, {"$elemMatch": inner}, {"$elemMatch": {"x": inner}}]
    return draw.choice(choices)


def query(draw: random.Random) -> dict[str, Any]:
    parts = [{draw.choice(FIELDS): condition(draw, 2)} for _ in range(draw.choice([1, 1, 2]))]
    return {draw.choice(["$and", "$or"]): parts}


def differences(dbkv: str, store: Path, theirs: Collection[dict[str, Any]], seed: int) -> int:
    def run(command: str, *arguments: str, text: str = "") -> str:
        line = [dbkv, command, str(store), theirs.name, *arguments]
        return subprocess.run(line, input=text, text=True, capture_output=True, check=True).stdout

    draw = random.Random(seed)
    documents = [
        {"_id": f"{number:02}", "c": value(draw, 0), "b": value(draw, 0), "a": value(draw, 3)}
        for number in range(60)
    ]
    for document in documents[::7]:
        del document[draw.choice("abc")]
    theirs.insert_many(documents)
    run("import", "-", "--key", "_id", text="\n".join(map(json.dumps, documents)))
    for fields in [["c", "a"], ["a.x"], ["a"], ["b", "c"]][: seed % 5]:
        run("index", *fields)

    count = 0
    for _ in range(QUERIES):
        asked = query(draw)
        sort = [(field, draw.choice([1, -1])) for field in draw.sample("bc", draw.randrange(3))]
        flags = [f"--sort={'-' * (direction < 0)}{field}" for field, direction in sort]
        found = [json.loads(line)["_id"] for line in run("find", json.dumps(asked), *flags).splitlines()]
        order = [*sort, ("_id", sort[-1][1] if sort else 1)]
        expected = [document["_id"] for document in theirs.find(asked).sort(order)]
        if found != expected:
            count += 1
            odd = [it for it in documents if (it["_id"] in found) != (it["_id"] in expected)][:1]
            print(f"seed {seed}: {json.dumps(asked)} {flags}: {len(found)} for {len(expected)}, {json.dumps(odd)}")
    return count


def main(dbkv: str, mongod: str, seeds: str = "20") -> int:
    with tempfile.TemporaryDirectory() as scratch:
        socket = f"{scratch}/mongo.sock"
        flags = ["--dbpath", scratch, "--bind_ip", socket, "--nounixsocket"]
        server = subprocess.Popen([mongod, *flags], stdout=subprocess.DEVNULL)
        try:
            client: MongoClient[dict[str, Any]] = MongoClient(f"mongodb://{quote_plus(socket)}")
            version = client.server_info()["version"]
            store = Path(scratch, "store")
            count = sum(differences(dbkv, store, client.db[f"c{seed}"], seed) for seed in range(int(seeds)))
        finally:
            server.terminate()
            server.wait()
    print(f"{count} of {int(seeds) * QUERIES} answers differ from those of MongoDB {version}.")
    return int(count > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 4 else __doc__)
