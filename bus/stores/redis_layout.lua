-- The start of every script of the Redis store. Each key begins with the prefix:
--
--   counters                    hash: the last order and the last version that were given. Any later
--                               layout must add the field `format`, for which this one refuses the store
--   rows, bodies                hashes by id
--   in:STATE:PARKED:QUEUE       sorted set of rows by due time; PARKED is 0 for the main lane, 1 for all others
--   lane:LANE STATE:1:QUEUE     the same for one lane, whose name follows its length
--   parts                       set of each STATE:PARKED:QUEUE that has rows
--   leases:OWNER                set of ids
--   records:SPACE, ranks:SPACE  hash and sorted set by key
--   expiries                    sorted set of records by expiry
--
-- No key has a time to live, so none of the volatile eviction policies can take one.

local prefix, asked = ARGV[1], cjson.decode(ARGV[2])
local null, call = cjson.null, redis.call
local ROWS, BODIES, PARTS, EXPIRIES = prefix .. 'rows', prefix .. 'bodies', prefix .. 'parts', prefix .. 'expiries'
-- A row is a list, with its six counts between ORDER and HEADERS.
local QUEUE, LANE, STATE, DUE, TOKEN, OWNER, ORDER, HEADERS = 1, 2, 3, 4, 5, 6, 7, 14
local RANK, EXPIRES, VERSION, VALUE = 1, 2, 3, 4
-- Lua can pass only a few thousand arguments. An even number keeps pairs together.
local AT_ONCE = 2000

local function part_of(state, lane, queue)
  return state .. (lane == '' and ':0:' or ':1:') .. queue
end

local function part_key(part)
  return prefix .. 'in:' .. part
end

local function lane_key(lane, part)
  return prefix .. 'lane:' .. #lane .. ':' .. lane .. part
end

local function index_key(lane, part)
  return lane == '' and part_key(part) or lane_key(lane, part)
end

-- Members with one score sort as text, so the order comes first, at a fixed width.
local function member_of(order, id)
  return string.format('%014x', order) .. id
end

local function id_in(member)
  return member:sub(15)
end

local function call_with_all(command, key, arguments)
  for first = 1, #arguments, AT_ONCE do
    call(command, key, unpack(arguments, first, math.min(first + AT_ONCE - 1, #arguments)))
  end
end

-- False stands for a field that is absent.
local function fetch(key, fields)
  if #fields <= AT_ONCE then
    return #fields > 0 and call('HMGET', key, unpack(fields)) or {}
  end
  local values = {}
  for first = 1, #fields, AT_ONCE do
    for index, value in ipairs(call('HMGET', key, unpack(fields, first, math.min(first + AT_ONCE - 1, #fields)))) do
      values[first + index - 1] = value
    end
  end
  return values
end

local function is_live(record)
  return record and (not record[EXPIRES] or record[EXPIRES] > asked.now)
end

-- Replies are one MessagePack value, since a client parses that much faster than nested lists.
local function binary(bytes)
  return bytes and struct.pack('>BI4', 0xc6, #bytes) .. bytes or '\192'
end

local function packed_list(items)
  return struct.pack('>BI4', 0xdd, #items) .. table.concat(items)
end

local function packed_row(id, row, body, due)
  return '\220\0\16' .. cmsgpack.pack(id, row[QUEUE]) .. binary(row[HEADERS]) .. binary(body)
    .. cmsgpack.pack(due, row[STATE], row[LANE], row[TOKEN], row[OWNER], unpack(row, ORDER, HEADERS - 1))
end

-- A full server refuses a script only at its first write, and never refuses a deletion.
local function go_on_when_full()
  call('HDEL', prefix .. 'counters', '')
end
