-- Builds all that a script can reach. Whatever is not named here is not there.
--
-- Returns the scripts' environment, and the function that runs one.

---@type { string: table, redis: table, cjson: table, random: function, randomseed: function, load: function, caught: function, check: function, locate: function }
local host = ...
---@type function
local call = select(2, ...)

local pcall, xpcall, error, select, type, rawget, rawset = pcall, xpcall, error, select, type, rawget, rawset
local insert, remove, sort, rep, unpack, collect = table.insert, table.remove, table.sort, string.rep, unpack, collectgarbage
local caught, check, locate, redis, modf = host.caught, host.check, host.locate, host.redis, math.modf
local READ_ONLY = "Attempt to modify a readonly table"

---@type table<table, boolean>
local protected = {}

---@param contents table
---@return table
local function read_only(contents)
    local proxy = setmetatable({}, {
        __index = contents,
        __newindex = function() error(READ_ONLY, 2) end,
        __metatable = false,
    })
    protected[proxy] = true
    return proxy
end

---@param library table
---@param names string
---@param own table
---@return table
local function with(library, names, own)
    for name in string.gmatch(names, "%S+") do own[name] = library[name] end
    return own
end

-- Every catch passes its error through `caught`, which raises again if the script has been stopped.

---@param ok boolean
---@return boolean, any ...
local function after_pcall(ok, ...)
    if ok then return true, ... end
    local problem = caught((...))
    return false, type(problem) == "table" and type(rawget(problem, "err")) == "string" and problem.err or problem
end

-- The handler runs after the stack has unwound, as no hook could interrupt it before.
---@param handler function
---@param ok boolean
---@return boolean, any ...
local function after_xpcall(handler, ok, ...)
    if ok then return true, ... end
    return false, (select(2, after_pcall(pcall(handler, caught((...))))))
end

---@param ok boolean
---@param reply any
---@return any
local function after_call(ok, reply)
    if ok then return reply end
    return caught(reply)
end

---@return any
function redis.pcall(...)
    return after_call(pcall(call, ...))
end

redis.call = call

-- A table's length can be far more than it holds, so its elements are moved where the hook runs.
local tables = with(table, "concat getn maxn", {})

---@param number any
---@param name string
---@return integer
local function place_in(number, name)
    local place = tonumber(number) or error("bad argument #2 to '" .. name .. "' (number expected)", 3)
    return (modf(place))
end

---@param list table
function tables.insert(list, ...)
    if protected[list] then error(READ_ONLY, 2) end
    if select("#", ...) ~= 2 then return insert(list, ...) end
    local place, value = place_in(..., "insert"), select(2, ...)
    for to = #list + 1, place + 1, -1 do rawset(list, to, rawget(list, to - 1)) end
    rawset(list, place, value)
end

---@param list table
---@param place? integer
---@return any
function tables.remove(list, place)
    if place == nil then return remove(list) end
    local first, last = place_in(place, "remove"), #list
    if first < 1 or first > last then return end
    local removed = rawget(list, first)
    for to = first, last do rawset(list, to, rawget(list, to + 1)) end
    return removed
end

-- The hook runs only in functions of Lua's own.
---@param list table
---@param is_less? function
function tables.sort(list, is_less)
    sort(list, is_less and function(a, b) return (is_less(a, b)) end or function(a, b) return a < b end)
end

local strings = with(string, "byte char format len lower reverse sub upper", host.string)

---@param text string
---@param count integer
---@return string
function strings.rep(text, count)
    return text == "" and "" or rep(text, count)
end

local string_meta = getmetatable("")
local globals = with(_G, "_VERSION assert error getmetatable ipairs next pairs rawequal rawget select setmetatable tonumber tostring type", {
    cjson = read_only(host.cjson),
    redis = read_only(redis),
    string = read_only(strings),
    table = read_only(tables),
    math = read_only(with(math, [[abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10
        max min mod modf pi pow rad sin sinh sqrt tan tanh]], { random = host.random, randomseed = host.randomseed })),
})
local environment = read_only(globals)
globals._G, globals.server = environment, globals.redis
string_meta.__index, string_meta.__metatable = strings, false

---@return boolean, any ...
function globals.pcall(...)
    return after_pcall(pcall(...))
end

---@param body function
---@param handler function
---@return boolean, any ...
function globals.xpcall(body, handler)
    return after_xpcall(handler, pcall(body))
end

---@param list table
---@param key any
---@param value any
---@return table
function globals.rawset(list, key, value)
    if protected[list] then error(READ_ONLY, 2) end
    return rawset(list, key, value)
end

-- Lua 5.1 overflows in counting a range that is too long.
---@param list table
---@param first? integer
---@param last? integer
---@return any ...
function globals.unpack(list, first, last)
    first, last = tonumber(first or 1), tonumber(last or #list)
    if not (first > -2 ^ 30 and first < 2 ^ 30 and last > -2 ^ 30 and last < 2 ^ 30) then
        error("too many results to unpack", 2)
    end
    return unpack(list, first, last)
end

---@param text string
---@return function?, string?
function globals.loadstring(text)
    return host.load(text, environment)
end

---@param what? string
---@return number
function globals.collectgarbage(what)
    check()
    return (what == nil or what == "collect" or what == "count") and collect(what) or 0
end

setmetatable(globals, {
    __index = function(_, name)
        error("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'", 2)
    end,
})

-- The error stays out of Rust here, where a panic that it holds would be raised again.
---@param problem any
---@return any
local function located(problem)
    locate()
    return problem
end

---@param script function
---@param keys string[]
---@param arguments string[]
---@return boolean, any, string?
local function run(script, keys, arguments)
    globals.KEYS, globals.ARGV = keys, arguments
    local ok, outcome = xpcall(script, located)
    globals.KEYS, globals.ARGV = false, false
    if ok then return true, outcome end
    -- A panic in Rust must leave as a value, since raising it from here would abort the process.
    local _, problem = pcall(caught, outcome)
    -- The parser does not keep a script's name from the collector, so this constant does.
    return false, problem, "@user_script"
end

return environment, run
