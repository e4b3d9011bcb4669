"""Each test runs against both servers, with the libraries' own settings."""

import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import flask
import limits
import redis
from django.conf import settings
from django.core.cache.backends.redis import RedisCache
from django_redis.cache import RedisCache as DjangoRedis
from flask_caching import Cache
from flask_session import Session

from servers import serving

settings.configure()


def in_four_threads(work, times):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: work(), range(times)))


def eventually(is_so):
    deadline = time.monotonic() + 60
    while not is_so():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)


class Libraries:
    @classmethod
    def setUpClass(cls):
        port, _ = cls.enterClassContext(serving(cls.SERVER))
        cls.url = f"redis://127.0.0.1:{port}/1"

    def setUp(self):
        self.client = self.enterContext(redis.Redis.from_url(self.url))
        self.client.flushdb()

    def check_django_cache(self, cache):
        cache.set("a", {"x": [1]}, 600)
        self.assertEqual((cache.add("a", 0), cache.add("n", 5), cache.get("a")), (False, True, {"x": [1]}))
        cache.set_many({"b": 1, "c": "text"})
        self.assertEqual(cache.get_many(["b", "c", "absent"]), {"b": 1, "c": "text"})
        self.assertEqual((cache.incr("n", 3), cache.decr("n"), cache.get_or_set("d", 4)), (8, 7, 4))
        self.assertRaises(ValueError, cache.incr, "absent")
        self.assertEqual((cache.touch("a", None), cache.touch("absent"), cache.incr_version("b")), (True, False, 2))
        cache.delete_many(["c", "d"])
        self.assertEqual((cache.has_key("c"), cache.get("b", version=2)), (False, 1))
        cache.set("n", 0)
        in_four_threads(lambda: cache.incr("n"), 400)
        self.assertEqual(cache.get("n"), 400)
        cache.clear()
        self.assertIsNone(cache.get("a"))

    def test_djangos_cache(self):
        self.check_django_cache(RedisCache(self.url, {}))

    def test_django_redis(self):
        cache = DjangoRedis(self.url, {})
        self.check_django_cache(cache)
        cache.set_many({"user:1": 1, "user:2": 2, "other": 3}, None)
        self.assertEqual(sorted(cache.keys("user:*")), sorted(cache.iter_keys("user:*")))
        self.assertEqual((cache.delete_pattern("user:*"), cache.keys("*")), (2, ["other"]))
        self.assertTrue(cache.expire_at("other", datetime.now(timezone.utc) + timedelta(hours=1)))
        self.assertTrue(3000 < cache.ttl("other") <= 3600 and cache.persist("other"))
        self.assertIsNone(cache.ttl("other"))

        def add_under_lock():
            with cache.lock("lock", timeout=60, sleep=0.002):
                cache.set("other", cache.get("other") + 1)

        in_four_threads(add_under_lock, 60)
        self.assertEqual(cache.get("other"), 63)

    def test_redis_pys_lock(self):
        lock, rival = (self.client.lock("job", timeout=100) for _ in range(2))
        self.assertEqual((lock.acquire(), rival.acquire(blocking=False), lock.owned()), (True, False, True))
        lock.extend(100)
        self.assertGreater(self.client.ttl("job"), 100)
        lock.reacquire()
        self.assertLessEqual(self.client.ttl("job"), 100)
        self.client.script_flush()
        lock.release()
        self.assertTrue(rival.acquire(blocking=False))
        self.client.pexpire("job", 1)
        self.assertTrue(lock.acquire(blocking_timeout=60))
        self.assertRaises(redis.exceptions.LockNotOwnedError, rival.release)

    def test_limits(self):
        storage = limits.storage.storage_from_string(self.url)
        for strategy in (limits.strategies.FixedWindowRateLimiter, limits.strategies.SlidingWindowCounterRateLimiter):
            limiter, hourly, brief = strategy(storage), limits.parse("50/hour"), limits.parse("1/second")
            self.assertEqual(sum(in_four_threads(lambda: limiter.hit(hourly, "ada"), 120)), 50)
            self.assertEqual(limiter.get_window_stats(hourly, "ada").remaining, 0)
            self.assertTrue(limiter.test(hourly, "bo"))
            limiter.clear(hourly, "ada")
            self.assertTrue(limiter.hit(hourly, "ada") and limiter.hit(brief, "ada"))
            eventually(lambda: limiter.hit(brief, "ada"))
            self.assertGreater(storage.reset(), 0)
            self.assertEqual(self.client.dbsize(), 0)

    def test_flask_caching(self):
        app, calls = flask.Flask(__name__), []
        cache = Cache(app, config={"CACHE_TYPE": "RedisCache", "CACHE_REDIS_URL": self.url})
        double = cache.memoize(600)(lambda number: calls.append(number) or 2 * number)
        with app.app_context():
            self.assertEqual(([double(1), double(1), double(2)], calls), ([2, 2, 4], [1, 2]))
            cache.delete_memoized(double)
            self.assertEqual((double(1), calls), (2, [1, 2, 1]))
            cache.set_many({"a": 1, "b": [2]})
            self.assertEqual((cache.add("a", 0), cache.get_many("a", "b")), (False, [1, [2]]))
            self.assertTrue(cache.clear())
            self.assertFalse(cache.has("a"))

    def test_flask_session(self):
        app = flask.Flask(__name__)
        app.config.update(SESSION_TYPE="redis", SESSION_REDIS=self.client)
        Session(app)

        @app.get("/")
        def visit():
            flask.session["visits"] = flask.session.get("visits", 0) + 1
            return str(flask.session["visits"])

        app.add_url_rule("/leave", "leave", lambda: flask.session.clear() or "")
        browser = app.test_client()
        self.assertEqual([it.get("/").text for it in (browser, browser, app.test_client())], ["1", "2", "1"])
        browser.get("/leave")
        self.assertEqual([self.client.ttl(key) > 0 for key in self.client.keys("session:*")], [True])


class OnDbkv(Libraries, unittest.TestCase):
    SERVER = "dbkv"


class OnValkey(Libraries, unittest.TestCase):
    SERVER = "valkey"
