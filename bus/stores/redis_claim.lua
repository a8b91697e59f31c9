-- Leases the first due rows of one lane.

if call('EXISTS', prefix .. 'records:' .. asked.unless) == 1 then
  return packed_list({})
end

local ready, leased = part_of('ready', asked.lane, asked.queue), part_of('leased', asked.lane, asked.queue)
local members = call('ZRANGEBYSCORE', index_key(asked.lane, ready), '-inf', asked.now, 'LIMIT', 0, asked.limit)
local ids, size = {}, 0
for index, member in ipairs(members) do
  if size > asked.most_bytes then
    members[index] = nil
  else
    ids[index] = id_in(member)
    size = size + call('HSTRLEN', BODIES, ids[index])
  end
end
if #ids == 0 then
  return packed_list({})
end

local stored, bodies = fetch(ROWS, ids), fetch(BODIES, ids)
local lease_end = string.format('%.17g', asked.lease_end)
local reply, rows, entries = {}, {}, {}
for index, id in ipairs(ids) do
  local row = cmsgpack.unpack(stored[index])
  local due = row[DUE]
  row[STATE], row[DUE], row[TOKEN], row[OWNER] = 'leased', asked.lease_end, asked.token, asked.owner
  reply[index] = packed_row(id, row, bodies[index], due)
  rows[2 * index - 1], rows[2 * index] = id, cmsgpack.pack(row)
  entries[2 * index - 1], entries[2 * index] = lease_end, members[index]
end

go_on_when_full()
call_with_all('HSET', ROWS, rows)
call_with_all('SADD', prefix .. 'leases:' .. asked.owner, ids)
call_with_all('ZADD', part_key(leased), entries)
call('SADD', PARTS, leased)
if asked.lane ~= '' then
  call_with_all('ZADD', lane_key(asked.lane, leased), entries)
  call_with_all('ZREM', lane_key(asked.lane, ready), members)
end
call_with_all('ZREM', part_key(ready), members)
if call('EXISTS', part_key(ready)) == 0 then
  call('SREM', PARTS, ready)
end
return packed_list(reply)
