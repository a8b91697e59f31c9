-- The reads, and expiry. `asked.read` names one.

local reads = {}

-- Lua's own comparison follows the server's locale; a sorted set's goes by bytes.
local function comes_before(left, right)
  for index = 1, math.min(#left, #right) do
    if left:byte(index) ~= right:byte(index) then
      return left:byte(index) < right:byte(index)
    end
  end
  return #left < #right
end

-- By bisection, since any number of members may share the score.
local function count_before(key, score, member)
  local low, high = call('ZCOUNT', key, '-inf', string.format('(%.17g', score)), call('ZCOUNT', key, '-inf', score)
  while low < high do
    local middle = math.floor((low + high) / 2)
    if comes_before(call('ZRANGE', key, middle, middle)[1], member) then
      low = middle + 1
    else
      high = middle
    end
  end
  return low
end

-- The positions from `first` up to `stop` that lie within the page's bounds.
local function stretch(key, boundary)
  local first, stop = 0, call('ZCOUNT', key, '-inf', asked.up_to or '+inf')
  if asked.after and asked.descending then
    stop = math.min(stop, count_before(key, asked.after, boundary))
  elseif asked.after then
    first = count_before(key, asked.after, boundary)
  end
  return first, stop
end

-- Up to `count` positions from the stretch's leading end, in ascending order, and what is left of it.
local function take(first, stop, count)
  if asked.descending then
    return math.max(first, stop - count), stop - 1, first, stop - count
  end
  return first, math.min(stop, first + count) - 1, first + count, stop
end

local function wanted_parts()
  local found = {}
  local is_one = asked.state and asked.queue and asked.lane
  for _, part in ipairs(is_one and { part_of(asked.state, asked.lane, asked.queue) } or call('SMEMBERS', PARTS)) do
    local state, parked, queue = part:match('^(%a+):(%d):(.*)$')
    local in_lane = not asked.lane or (asked.lane == '') == (parked == '0')
    if in_lane and (asked.state or state) == state and (asked.queue or queue) == queue then
      found[#found + 1] = { key = index_key(asked.lane or '', part), state = state, queue = queue }
    end
  end
  return found
end

local function packed_rows(ids)
  local reply, bodies = {}, asked.bodies and fetch(BODIES, ids) or {}
  for index, packed in ipairs(fetch(ROWS, ids)) do
    if packed then
      local row = cmsgpack.unpack(packed)
      reply[#reply + 1] = packed_row(ids[index], row, bodies[index], row[DUE])
    end
  end
  return packed_list(reply)
end

function reads.rows_named()
  return packed_rows(asked.ids)
end

function reads.rows_leased()
  return packed_rows(call('SMEMBERS', prefix .. 'leases:' .. asked.owner))
end

function reads.rows_in_order()
  local found, sign = {}, asked.descending and -1 or 1
  local boundary = asked.after and member_of(asked.last_key + (asked.descending and 0 or 1), '')
  for _, part in ipairs(wanted_parts()) do
    local first, stop = stretch(part.key, boundary)
    if first < stop then
      local from, to = take(first, stop, asked.limit)
      local entries = call('ZRANGE', part.key, from, to, 'WITHSCORES')
      for index = 1, #entries, 2 do
        local member = entries[index]
        found[#found + 1] = { sign * entries[index + 1], sign * tonumber(member:sub(1, 14), 16), id_in(member) }
      end
    end
  end
  table.sort(found, function(left, right)
    return left[1] < right[1] or left[1] == right[1] and left[2] < right[2]
  end)
  local ids = {}
  for index = 1, math.min(#found, asked.limit) do
    ids[index] = found[index][3]
  end
  return packed_rows(ids)
end

local function earliest_in(key)
  return tonumber(call('ZRANGE', key, 0, 0, 'WITHSCORES')[2])
end

function reads.counts()
  local reply = {}
  for _, part in ipairs(wanted_parts()) do
    local total = asked.before and count_before(part.key, asked.before[1], member_of(asked.before[2], ''))
      or call('ZCARD', part.key)
    if total > 0 then
      local due = math.min(total, call('ZCOUNT', part.key, '-inf', asked.now))
      reply[#reply + 1] = cmsgpack.pack({ part.queue, part.state, total, due, earliest_in(part.key) })
    end
  end
  return packed_list(reply)
end

function reads.earliest_dues()
  local reply = {}
  for _, queue in ipairs(asked.queues) do
    local due = earliest_in(part_key(part_of('ready', '', queue)))
    reply[#reply + 1] = due and cmsgpack.pack(due)
  end
  return packed_list(reply)
end

local function add_live_records(reply, keys)
  for index, packed in ipairs(fetch(prefix .. 'records:' .. asked.space, keys)) do
    local record = packed and cmsgpack.unpack(packed)
    if is_live(record) then
      reply[#reply + 1] = '\149' .. cmsgpack.pack(keys[index]) .. binary(record[VALUE])
        .. cmsgpack.pack(record[RANK], record[EXPIRES] or nil, record[VERSION])
    end
  end
end

function reads.records_named()
  local reply = {}
  add_live_records(reply, asked.keys)
  return packed_list(reply)
end

-- In no order, and perhaps with some beyond the limit.
function reads.records_in_order()
  local reply, key = {}, prefix .. 'ranks:' .. asked.space
  local first, stop = stretch(key, asked.after and asked.last_key .. (asked.descending and '' or '\0'))
  local count, from, to = asked.limit
  while first < stop and #reply < asked.limit do
    from, to, first, stop = take(first, stop, count)
    add_live_records(reply, call('ZRANGE', key, from, to))
    count = 2 * count
  end
  return packed_list(reply)
end

function reads.expire()
  local expired = call('ZRANGEBYSCORE', EXPIRIES, '-inf', asked.now, 'LIMIT', 0, asked.limit)
  for _, member in ipairs(expired) do
    local space, key = cmsgpack.unpack(member)
    call('ZREM', prefix .. 'ranks:' .. space, key)
    call('HDEL', prefix .. 'records:' .. space, key)
  end
  call_with_all('ZREM', EXPIRIES, expired)
  return #expired
end

return reads[asked.read]()
