-- Applies many requests in one call. Each is a run of operations, applied all or nothing.
-- The transitions mirror src/algorithm, which explains them; script.rs speaks this protocol.
--
-- KEYS     One for each operation.
-- ARGV[1]  The clock to use (byte), the client's time (double), then each operation:
--            algorithm, action, flags (bytes); limit, capacity, window, amount, bound, block_for
--            (doubles); and for an aligned window, three more that tell where windows end.
-- Reply    The time (double) and whether TIME was refused (byte), then for each operation a
--          verdict (byte) and the state that it left, as stored: blocked (byte); at, used, extra.
--
-- Times are microseconds. Every number stays a whole one below 2^53, where doubles are exact.

local FIXED_WINDOW, SLIDING_WINDOW, PERIOD = 3, 4, 5 -- 1 and 2 are the buckets
local TAKE, REFUND, DEBIT, RESET, BLOCK = 1, 3, 4, 5, 6 -- 2 is a peek
local ALIGNED, SHADOW, LAST = 4, 2, 1
local SERVER_CLOCK, MANUAL_CLOCK = 0, 2 -- 1 is the client's
local OVER, FITS, FOREIGN = 0, 1, 2
local EXACT, MAX_USED, LONGEST_TTL_MS = 2 ^ 53, 2 ^ 52, 1e13

local call, floor, fmod, min, max = redis.call, math.floor, math.fmod, math.min, math.max
local pack, read, format = struct.pack, struct.unpack, string.format

local input = ARGV[1]
local clock, now, position = read('<Bd', input)
local time_refused = 0
if clock == SERVER_CLOCK then
  local time = redis.pcall('TIME')
  if time.err then time_refused = 1 else now = time[1] * 1e6 + time[2] end
end
local spare_ms = clock == MANUAL_CLOCK and 60000 or 1

-- The quotient and remainder of a * b / divisor, however large the product.
local function multiply_divide(a, b, divisor)
  if a * b < EXACT then
    local remainder = fmod(a * b, divisor)
    return (a * b - remainder) / divisor, remainder
  end
  local quotient, remainder, part = 0, 0, fmod(a, divisor)
  local whole = (a - part) / divisor
  while b > 0 do
    if b % 2 == 1 then
      quotient, remainder = quotient + whole, remainder + part
      if remainder >= divisor then quotient, remainder = quotient + 1, remainder - divisor end
    end
    b, whole, part = floor(b / 2), whole * 2, part * 2
    if part >= divisor then whole, part = whole + 1, part - divisor end
  end
  return quotient, remainder
end

-- A bucket's level after some time. A quotient too large to be exact empties any bucket.
local function drained(op, elapsed)
  local units, parts = multiply_divide(elapsed, op.limit, op.window)
  local used, extra = op.used - units, op.extra - parts
  if extra < 0 then used, extra = used - 1, extra + op.window end
  if used < 0 then return 0, 0 end
  return used, extra
end

local function advance(op, to)
  local elapsed = to - op.at
  if op.used == 0 and op.extra == 0 and op.blocked == 0 then
    op.at = to
  elseif elapsed >= 0 then
    if op.algorithm == FIXED_WINDOW then
      if elapsed < op.extra then op.extra = op.extra - elapsed else op.used, op.extra = 0, 0 end
    elseif op.algorithm == SLIDING_WINDOW then
      local beyond = elapsed - (op.window - fmod(op.at, op.window))
      if beyond >= 0 then op.used, op.extra = 0, beyond < op.window and op.used or 0 end
    else
      op.used, op.extra = drained(op, elapsed)
    end
    op.at, op.blocked = to, 0
  end
end

local function fits(op)
  local load = op.used
  if op.algorithm == SLIDING_WINDOW then
    local units, parts = multiply_divide(op.extra, op.window - fmod(op.at, op.window), op.window)
    load = load + units + min(parts, 1)
  elseif op.algorithm ~= FIXED_WINDOW then
    load = load + min(op.extra, 1)
    if op.bound >= 0 and max(drained(op, op.bound)) > 0 then return false end
  end
  return op.blocked == 0 and load + op.amount <= op.capacity
end

-- The length of a window that opens at op.at. The client knows the time zone and this server knows
-- the time, so the client sends the two ends that follow `from`. Beyond them, windows are regular.
local function new_window(op)
  local edges, at = op.edges, op.at
  if not edges then return op.window end
  local from, first, second = edges[1], edges[2], edges[3]
  if at < from then return fmod(first - at - 1, op.window) + 1 end
  if at < first then return first - at end
  if at < second then return second - at end
  return op.window - fmod(at - second, op.window)
end

local function refund(op)
  local units, charged_until = op.amount, op.bound
  if op.algorithm == FIXED_WINDOW then
    if charged_until >= 0 and charged_until ~= op.at + op.extra then return end
    op.used = max(op.used - units, 0)
    if op.used == 0 then op.extra = 0 end
  elseif op.algorithm == SLIDING_WINDOW then
    local window_end = op.at + op.window - fmod(op.at, op.window)
    if charged_until < 0 then
      op.used, op.extra = max(op.used - units, 0), max(op.extra - max(units - op.used, 0), 0)
    elseif charged_until == window_end then
      op.used = max(op.used - units, 0)
    elseif charged_until + op.window == window_end then
      op.extra = max(op.extra - units, 0)
    end
  elseif charged_until < 0 or op.at < charged_until then
    if op.used >= units then op.used = op.used - units else op.used, op.extra = 0, 0 end
  end
end

local function block(op, span)
  if op.blocked == 1 and now + span <= op.at then return end
  advance(op, now + span)
  op.blocked = 1
end

-- True if the state must be stored.
local function commit(op, admitted)
  local action = op.action
  if action == DEBIT or (action == TAKE and op.verdict == FITS and admitted) then
    if op.algorithm == FIXED_WINDOW and op.extra == 0 then op.extra = new_window(op) end
    op.used = min(op.used + op.amount, MAX_USED)
  elseif action == TAKE and op.verdict == OVER and op.block_for > 0 and op.blocked == 0 and op.amount <= op.capacity then
    block(op, op.block_for)
  elseif action == REFUND then
    refund(op)
  elseif action == RESET then
    op.at, op.used, op.extra, op.blocked = now, 0, 0, 0
  elseif action == BLOCK then
    block(op, op.amount)
  else
    return false
  end
  return true
end

-- A key expires only once it equals a new one.
local function ttl_ms(op)
  local lifetime = op.extra
  if op.algorithm == SLIDING_WINDOW then
    local left = op.window - fmod(op.at, op.window)
    lifetime = op.used > 0 and left + op.window or op.extra > 0 and left or 0
  elseif op.algorithm ~= FIXED_WINDOW then
    lifetime = (op.used * op.window + op.extra) / op.limit
  end
  return format('%.0f', min(math.ceil((op.at - now + lifetime) / 1000), LONGEST_TTL_MS) + spare_ms)
end

-- A reply that blames the key's value is this request's fault alone. Any other error is the server's.
local function is_foreign(reply)
  if type(reply) ~= 'table' then return false end
  if reply.err:find('WRONGTYPE') or reply.err:find('not an integer') or reply.err:find('overflow') then return true end
  error(reply)
end

-- go-zero's counter: an integer with a TTL, which every take increments.
local function count_period(op, key)
  if op.action == RESET then
    call('DEL', key)
    return
  end
  local count = op.action == TAKE and redis.pcall('INCRBY', key, '1') or redis.pcall('GET', key)
  if not count then return end
  count = not is_foreign(count) and tonumber(count)
  if not count or count % 1 ~= 0 then
    op.verdict = FOREIGN
    return
  end
  local ttl = call('PTTL', key)
  if ttl < 0 then
    ttl = math.ceil(new_window(op) / 1000)
    call('PEXPIRE', key, format('%.0f', ttl))
  end
  op.used, op.extra = min(max(count, 0), MAX_USED), min(max(ttl * 1000, 1), MAX_USED)
  if op.action == TAKE and count > op.limit then op.verdict = OVER end
end

local function restore(op, key, value)
  -- MGET shows a key of another type as missing.
  if not value then return not is_foreign(redis.pcall('GET', key)) end
  if #value ~= 25 then return false end
  local blocked, at, used, extra = read('<Bddd', value)
  if not (blocked <= 1 and at >= 0 and at < EXACT and used >= 0 and used <= MAX_USED and extra >= 0 and extra <= MAX_USED) then
    return false
  end
  op.blocked, op.at, op.used, op.extra = blocked, at, used, extra
  advance(op, now)
  return true
end

local stored, written = nil, {}
local reply = { pack('<dB', now, time_refused) }
-- Tables are reused from request to request: making them costs as much as the arithmetic.
local ops, pending, admitted, sound = {}, 0, true, true

for index = 1, #KEYS do
  pending = pending + 1
  local op = ops[pending]
  if not op then
    op = { algorithm = 0, action = 0, limit = 0, capacity = 0, window = 0, amount = 0, bound = 0, block_for = 0,
      edges = false, verdict = 0, blocked = 0, at = 0, used = 0, extra = 0 }
    ops[pending] = op
  end
  local key, flags = KEYS[index], 0
  op.algorithm, op.action, flags, op.limit, op.capacity, op.window, op.amount, op.bound, op.block_for, position =
    read('<BBBdddddd', input, position)
  op.edges, op.verdict, op.blocked, op.at, op.used, op.extra = false, FITS, 0, now, 0, 0
  if flags >= ALIGNED then
    op.edges = { read('<ddd', input, position) }
    position, flags = op.edges[4], flags - ALIGNED
  end

  if op.algorithm == PERIOD then
    count_period(op, key)
  elseif op.action ~= RESET then
    stored = stored or call('MGET', unpack(KEYS))
    local value = written[key]
    if value == nil then value = stored[index] end
    if not restore(op, key, value) then
      op.verdict, sound = FOREIGN, false
    elseif op.action == TAKE and not fits(op) then
      op.verdict, admitted = OVER, admitted and flags >= SHADOW
    end
  end

  if flags % 2 == LAST then
    for member = 1, pending do
      op, key = ops[member], KEYS[index - pending + member]
      local changed = sound and op.algorithm ~= PERIOD and commit(op, admitted)
      local value = pack('<Bddd', op.blocked, op.at, op.used, op.extra)
      if changed and op.used == 0 and op.extra == 0 and op.blocked == 0 then
        call('DEL', key)
        written[key] = false
      elseif changed then
        call('SET', key, value, 'PX', ttl_ms(op))
        written[key] = value
      end
      reply[#reply + 1] = string.char(op.verdict)
      reply[#reply + 1] = value
    end
    pending, admitted, sound = 0, true, true
  end
end

return table.concat(reply)
