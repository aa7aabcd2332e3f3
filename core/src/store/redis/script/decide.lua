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
-- The script runs from the top on every call, and a table or a closure over many locals costs as much
-- as a decision. So a key's state travels as plain values, and the functions take what they need.

local FIXED_WINDOW, SLIDING_WINDOW, PERIOD = 3, 4, 5 -- 1 and 2 are the buckets
local TAKE, REFUND, DEBIT, RESET, BLOCK = 1, 3, 4, 5, 6 -- 2 is a peek
local ALIGNED, SHADOW, LAST = 4, 2, 1
local SERVER_CLOCK, MANUAL_CLOCK = 0, 2 -- 1 is the client's
local OVER, FITS, FOREIGN = '\0', '\1', '\2'
local EXACT, MAX_USED, LONGEST_TTL_MS = 2 ^ 53, 2 ^ 52, 1e13

local call, fmod, pack, read = redis.call, math.fmod, struct.pack, struct.unpack
local keys, input = KEYS, ARGV[1]

-- The quotient and remainder of a * b / divisor, however large the product.
local function multiply_divide(a, b, divisor)
  if a * b < 2 ^ 53 then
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
    b, whole, part = (b - b % 2) / 2, whole * 2, part * 2
    if part >= divisor then whole, part = whole + 1, part - divisor end
  end
  return quotient, remainder
end

-- What `used` and `extra` are some time after `at`. A quotient too large to be exact empties any bucket.
local function after(elapsed, algorithm, limit, window, at, used, extra)
  if algorithm == FIXED_WINDOW then
    if elapsed < extra then return used, extra - elapsed end
    return 0, 0
  elseif algorithm == SLIDING_WINDOW then
    local beyond = elapsed - (window - fmod(at, window))
    if beyond < 0 then return used, extra end
    return 0, beyond < window and used or 0
  end
  local units, parts = multiply_divide(elapsed, limit, window)
  used, extra = used - units, extra - parts
  if extra < 0 then used, extra = used - 1, extra + window end
  if used < 0 then return 0, 0 end
  return used, extra
end

-- `charged_until` is the end of the span that the units were charged in, or negative if any will do.
local function refunded(units, charged_until, algorithm, window, at, used, extra)
  local less = math.max(used - units, 0)
  if algorithm == FIXED_WINDOW then
    if charged_until < 0 or charged_until == at + extra then return less, less > 0 and extra or 0 end
  elseif algorithm == SLIDING_WINDOW then
    local window_end = at + window - fmod(at, window)
    if charged_until < 0 then return less, math.max(extra - math.max(units - used, 0), 0) end
    if charged_until == window_end then return less, extra end
    if charged_until + window == window_end then return used, math.max(extra - units, 0) end
  elseif charged_until < 0 or at < charged_until then
    return less, used >= units and extra or 0
  end
  return used, extra
end

-- The length of an aligned window that opens at `at`. The client knows the time zone and this server
-- knows the time, so the client sends the two ends that follow `from`. Beyond them, windows are regular.
local function aligned_window(window, at, from, first, second)
  if at < from then return math.fmod(first - at - 1, window) + 1 end
  if at < first then return first - at end
  if at < second then return second - at end
  return window - math.fmod(at - second, window)
end

-- A reply that blames the key's value is this request's fault alone. Any other error is the server's.
local function is_foreign(reply)
  if type(reply) ~= 'table' then return false end
  if reply.err:find('WRONGTYPE') or reply.err:find('not an integer') or reply.err:find('overflow') then return true end
  error(reply)
end

-- go-zero's counter, which is never stacked: an integer with a TTL, which every take increments.
local function count_period(key, action, quota, period)
  if action == RESET then call('DEL', key) end
  local found = action == TAKE and redis.pcall('INCRBY', key, '1') or redis.pcall('GET', key)
  local count = found and not is_foreign(found) and tonumber(found)
  if not count or count % 1 ~= 0 then return found and FOREIGN or FITS, 0, 0 end
  local ttl = call('PTTL', key)
  if ttl < 0 then
    ttl = math.ceil(period / 1000)
    call('PEXPIRE', key, string.format('%.0f', ttl))
  end
  return action == TAKE and count > quota and OVER or FITS,
    math.min(math.max(count, 0), 2 ^ 52), math.min(math.max(ttl * 1000, 1), 2 ^ 52)
end

local clock, now, position = read('<Bd', input)
local time_refused = 0
if clock == SERVER_CLOCK then
  local time = redis.pcall('TIME')
  if time.err then time_refused = 1 else now = time[1] * 1e6 + time[2] end
end

local reply = { pack('<dB', now, time_refused), '', '' }
local stored, written
-- A stack is read twice: first only to judge it, and then, from its start, to change it.
local index, first_index, first_position = 1, 1, position
local admitted, sound, is_judged = true, true, false

while index <= #keys do
  local key = keys[index]
  local algorithm, action, flags, limit, capacity, window, amount, bound, block_for, from, first, second
  algorithm, action, flags, limit, capacity, window, amount, bound, block_for, position =
    read('<BBBdddddd', input, position)
  if flags >= ALIGNED then
    from, first, second, position = read('<ddd', input, position)
    flags = flags - ALIGNED
  end
  local verdict, blocked, at, used, extra, stored_end = FITS, 0, now, 0, 0, nil

  if algorithm == PERIOD then
    local period = from and aligned_window(window, now, from, first, second) or window
    verdict, used, extra = count_period(key, action, limit, period)
  elseif action ~= RESET then
    -- Bring the stored state up to now.
    stored = stored or call('MGET', unpack(keys))
    local value = written and written[key]
    if value == nil then value = stored[index] end
    if not value then
      -- MGET shows a key of another type as missing.
      if is_foreign(redis.pcall('GET', key)) then verdict = FOREIGN end
    elseif #value ~= 25 then
      verdict = FOREIGN
    else
      blocked, at, used, extra = read('<Bddd', value)
      stored_end = at + extra
      if not (blocked <= 1 and at >= 0 and at < EXACT
          and used >= 0 and used <= MAX_USED and extra >= 0 and extra <= MAX_USED) then
        verdict, blocked, at, used, extra = FOREIGN, 0, now, 0, 0
      elseif now >= at then
        used, extra = after(now - at, algorithm, limit, window, at, used, extra)
        blocked, at = 0, now
      end
    end

    -- See whether a take fits.
    if verdict == FOREIGN then
      sound = false
    elseif action == TAKE then
      local load, is_late = used, false
      if algorithm == SLIDING_WINDOW then
        local units, parts = multiply_divide(extra, window - fmod(at, window), window)
        load = used + units + (parts > 0 and 1 or 0)
      elseif algorithm ~= FIXED_WINDOW then
        load = used + (extra > 0 and 1 or 0)
        is_late = bound >= 0 and math.max(after(bound, algorithm, limit, window, at, used, extra)) > 0
      end
      if blocked == 1 or is_late or load + amount > capacity then
        verdict, admitted = OVER, admitted and flags >= SHADOW
      end
    end
  end

  local is_last = flags % 2 == LAST
  if not is_judged and not (is_last and index == first_index) then
    index = index + 1
    if is_last then index, position, is_judged = first_index, first_position, true end
  else
    -- Change the state.
    local changed = sound and algorithm ~= PERIOD
    if not changed then
      -- A foreign value fails the whole request, and a period has counted already.
    elseif action == DEBIT or (action == TAKE and verdict == FITS and admitted) then
      if algorithm == FIXED_WINDOW and extra == 0 then
        extra, stored_end = from and aligned_window(window, at, from, first, second) or window, nil
      end
      used = used + amount
      if used > MAX_USED then used = MAX_USED end
    elseif action == BLOCK or (verdict == OVER and block_for > 0 and blocked == 0 and amount <= capacity) then
      local ends = now + (action == BLOCK and amount or block_for)
      if ends >= at then
        used, extra = after(ends - at, algorithm, limit, window, at, used, extra)
        at = ends
      end
      blocked = 1
    elseif action == REFUND then
      used, extra = refunded(amount, bound, algorithm, window, at, used, extra)
    else
      changed = action == RESET
    end

    -- Store it. A key expires only once it equals a new one.
    local value = pack('<Bddd', blocked, at, used, extra)
    if changed then
      local is_new = used == 0 and extra == 0 and blocked == 0
      if is_new then
        call('DEL', key)
      elseif algorithm == FIXED_WINDOW and stored_end == at + extra and extra > 0 and clock ~= MANUAL_CLOCK then
        -- The window ends when it did, so the TTL stands.
        call('SET', key, value, 'KEEPTTL')
      else
        local lifetime = extra
        if algorithm == SLIDING_WINDOW then
          local left = window - fmod(at, window)
          lifetime = used > 0 and left + window or extra > 0 and left or 0
        elseif algorithm ~= FIXED_WINDOW then
          lifetime = (used * window + extra) / limit
        end
        local ttl = math.min(math.ceil((at - now + lifetime) / 1000), LONGEST_TTL_MS)
        ttl = ttl + (clock == MANUAL_CLOCK and 60000 or 1)
        -- Plain digits, which Redis would not make of a large number itself. %d is faster, but may be 32-bit.
        call('SET', key, value, 'PX', string.format(ttl < 2 ^ 31 and '%d' or '%.0f', ttl))
      end
      if index < #keys then
        written = written or {}
        written[key] = not is_new and value
      end
    end
    reply[2 * index], reply[2 * index + 1] = verdict, value

    index = index + 1
    if is_last then first_index, first_position, admitted, sound, is_judged = index, position, true, true, false end
  end
end

return table.concat(reply)
