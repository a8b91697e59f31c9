-- Applies groups of changes, in the form that server_changes.py describes, and gives those that conflicted.
-- It also says whether Redis may answer before it has written to its append-only file.
-- Redis undoes nothing when a script fails, so every change is first made in memory and written at the end.

local groups, blob = cjson.decode(ARGV[3]), ARGV[4]
local COUNTERS = prefix .. 'counters'
local counters = call('HMGET', COUNTERS, 'order', 'version')
local last_order, last_version = tonumber(counters[1]) or 0, tonumber(counters[2])
-- By id, or by space and key. False is something absent; nil has not been read.
local stored_rows, rows, stored_records, records = {}, {}, {}, {}
local ids_read, undo = {}, {}
-- A row in memory has this too, while it has a new body.
local BODY = HEADERS + 1

local function set(map, name, value)
  local count = #undo
  undo[count + 1], undo[count + 2], undo[count + 3] = map, name, map[name]
  map[name] = value
end

local function read_rows(ids)
  for index, packed in ipairs(fetch(ROWS, ids)) do
    local id = ids[index]
    if rows[id] == nil then
      rows[id] = packed and cmsgpack.unpack(packed)
      stored_rows[id], ids_read[#ids_read + 1] = rows[id], id
    end
  end
end

local function write_rows(items, is_new)
  local ids = {}
  for index, item in ipairs(items) do
    ids[index] = item[1]
  end
  read_rows(ids)
  for _, item in ipairs(items) do
    local old, body_at = rows[item[1]], item[14] + item[15]
    if is_new and old or not is_new and not (old and old[TOKEN] == item[17]) then
      return false
    end
    last_order = last_order + (is_new and 1 or 0)
    set(rows, item[1], {
      item[2], item[3], item[4], item[5], item[6], item[7], old and old[ORDER] or last_order,
      item[8], item[9], item[10], item[11], item[12], item[13], blob:sub(item[14], body_at - 1),
      item[16] ~= null and blob:sub(body_at, body_at + item[16] - 1) or old and old[BODY],
    })
  end
  return true
end

local function next_version()
  if not last_version then
    -- From the time, so that a store which comes back empty repeats no version that a worker still holds.
    local time = call('TIME')
    last_version = time[1] * 1000000 + time[2]
  end
  last_version = last_version + 1
  return last_version
end

local function write_records(items, is_put)
  for _, item in ipairs(items) do
    local space, key, guard = item[1], item[2], item[3]
    if not records[space] then
      records[space], stored_records[space] = {}, {}
    end
    if records[space][key] == nil then
      local packed = call('HGET', prefix .. 'records:' .. space, key)
      records[space][key] = packed and cmsgpack.unpack(packed)
      stored_records[space][key] = records[space][key]
    end
    local old = records[space][key]
    if guard ~= null and guard ~= (is_live(old) and old[VERSION] or 0) then
      return false
    end
    set(records[space], key, is_put and {
      item[4], item[5] ~= null and item[5], next_version(), blob:sub(item[6], item[6] + item[7] - 1),
    })
  end
  return true
end

local function delete(ids, token)
  read_rows(ids)
  for _, id in ipairs(ids) do
    if not rows[id] or rows[id][TOKEN] ~= token then
      return false
    end
    set(rows, id, false)
  end
  return true
end

local function renew(owner, lease_end)
  read_rows(call('SMEMBERS', prefix .. 'leases:' .. owner))
  for id, row in pairs(rows) do
    if row and row[STATE] == 'leased' and row[OWNER] == owner then
      local renewed = { unpack(row) }
      renewed[DUE] = lease_end
      set(rows, id, renewed)
    end
  end
  return true
end

local function apply(run)
  local kind = run[1]
  if kind == 'insert' or kind == 'update' then
    return write_rows(run[2], kind == 'insert')
  elseif kind == 'delete' then
    return delete(run[2], run[3])
  elseif kind == 'renew' then
    return renew(run[2], run[3])
  end
  return write_records(run[2], kind == 'put')
end

local conflicts = {}
for number, group in ipairs(groups) do
  undo = {}
  for _, run in ipairs(group) do
    if not apply(run) then
      for index = #undo, 3, -3 do
        undo[index - 2][undo[index - 1]] = undo[index]
      end
      conflicts[#conflicts + 1] = number - 1
      break
    end
  end
end

-- Writes, gathered by command and key. Deletions of data come last.
local COMMANDS = { 'HSET', 'ZREM', 'SREM', 'ZADD', 'SADD', 'HDEL' }
local writes = { HSET = {}, ZREM = {}, SREM = {}, ZADD = {}, SADD = {}, HDEL = {} }
local parts = {}

local function write(command, key, first, second)
  local arguments = writes[command][key]
  if arguments then
    local count = #arguments
    arguments[count + 1], arguments[count + 2] = first, second
  else
    writes[command][key] = { first, second }
  end
end

-- Rows of one commit are mostly alike, and making text is slow.
local last_due, last_score

local function score_of(due)
  if due ~= last_due then
    last_due, last_score = due, string.format('%.17g', due)
  end
  return last_score
end

local indexed, indexed_part, indexed_key = {}, nil, nil

local function index_row(id, row, sorted_command, set_command)
  if row[STATE] ~= indexed[STATE] or row[LANE] ~= indexed[LANE] or row[QUEUE] ~= indexed[QUEUE] then
    indexed, indexed_part = row, part_of(row[STATE], row[LANE], row[QUEUE])
    indexed_key, parts[indexed_part] = part_key(indexed_part), true
  end
  local first, second = member_of(row[ORDER], id), nil
  if sorted_command == 'ZADD' then
    first, second = score_of(row[DUE]), first
  end
  write(sorted_command, indexed_key, first, second)
  if row[LANE] ~= '' then
    write(sorted_command, lane_key(row[LANE], indexed_part), first, second)
  end
  if row[STATE] == 'leased' then
    write(set_command, prefix .. 'leases:' .. row[OWNER], id)
  end
end

for _, id in ipairs(ids_read) do
  local old, row = stored_rows[id], rows[id]
  if row ~= old then
    if old then
      index_row(id, old, 'ZREM', 'SREM')
    end
    if row then
      if row[BODY] then
        write('HSET', BODIES, id, row[BODY])
      end
      row[BODY] = nil
      write('HSET', ROWS, id, cmsgpack.pack(row))
      index_row(id, row, 'ZADD', 'SADD')
    else
      write('HDEL', ROWS, id)
      write('HDEL', BODIES, id)
    end
  end
end

for space, of_space in pairs(records) do
  for key, record in pairs(of_space) do
    local old = stored_records[space][key]
    if record ~= old then
      if old and old[EXPIRES] then
        write('ZREM', EXPIRIES, cmsgpack.pack(space, key))
      end
      if record then
        write('HSET', prefix .. 'records:' .. space, key, cmsgpack.pack(record))
        write('ZADD', prefix .. 'ranks:' .. space, record[RANK], key)
        if record[EXPIRES] then
          write('ZADD', EXPIRIES, record[EXPIRES], cmsgpack.pack(space, key))
        end
      else
        write('ZREM', prefix .. 'ranks:' .. space, key)
        write('HDEL', prefix .. 'records:' .. space, key)
      end
    end
  end
end

-- A full server refuses new messages, while workers must still be able to empty it.
if not asked.brings_messages then
  go_on_when_full()
end
call('HSET', COUNTERS, 'order', last_order, 'version', last_version or next_version())
for _, command in ipairs(COMMANDS) do
  for key, arguments in pairs(writes[command]) do
    call_with_all(command, key, arguments)
  end
end
for part in pairs(parts) do
  local key = part_key(part)
  call((writes.ZADD[key] or call('EXISTS', key) == 1) and 'SADD' or 'SREM', PARTS, part)
end
for _, queue in ipairs(asked.queues) do
  -- A user with no right to channels still has workers that poll.
  redis.pcall('PUBLISH', asked.channel, queue)
end
-- On appendfsync everysec, Redis puts off its writes for as long as an fsync runs.
local persistence = asked.durable and redis.pcall('INFO', 'persistence')
local is_put_off = type(persistence) == 'string' and persistence:find('aof_enabled:1', 1, true)
  and not persistence:find('aof_pending_bio_fsync:0', 1, true)
return { conflicts, is_put_off and 1 or 0 }
