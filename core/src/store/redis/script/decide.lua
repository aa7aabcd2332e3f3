-- Applies many lists of operations in one call, each list all or nothing. It mirrors src/algorithm,
-- which explains the transitions. protocol.rs has the format of the input and the reply.
--
-- source.rs completes this file. A line `EACH(name)` becomes the body of every algorithm's function of
-- that name, chosen by `algorithm`; `HAS(name)` asks whether this algorithm has one; and a word in
-- capitals becomes its value, which for `READ_CHANGE` is carry.lua. `open`, `lifetime` and `merge` run
-- in place, and set variables.
--
-- Times are microseconds. Every number stays a whole one below 2^53, where doubles are exact.
-- The script runs from the top on every call, and a table or a closure over many locals costs as much
-- as a decision. So a key's state travels as plain values, and rare functions are made when needed.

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

-- A reply that blames the key's value is this list's fault alone. Any other error is the server's.
local function is_foreign(reply)
  if type(reply) ~= 'table' then return false end
  if reply.err:find('WRONGTYPE') or reply.err:find('not an integer') or reply.err:find('overflow') then return true end
  error(reply)
end

-- A TTL in plain digits, which Redis would not make of a large number itself. %d is faster, but may be 32-bit.
local function ttl_of(span, margin)
  local ttl = math.ceil(span / 1000)
  if ttl > LONGEST_TTL_MS then ttl = LONGEST_TTL_MS end
  return string.format(ttl < 2 ^ 30 and '%d' or '%.0f', ttl + margin)
end

-- A meter's `used`, `extra` and load, some time after `at`.
local function after(algorithm, elapsed, limit, window, at, used, extra)
  EACH(after)
end

local clock, now, position = read('<Bd', input)
local time_refused = 0
if clock == SERVER_CLOCK then
  local time = redis.pcall('TIME')
  if time.err then time_refused = 1 else now = time[1] * 1e6 + time[2] end
end
-- A manual clock may stand still while Redis's runs.
local margin = clock == MANUAL_CLOCK and 60000 or 1
-- Keeping a TTL costs much less than setting it. Redis 6 brought KEEPTTL, and `setresp` with it.
local can_keep_ttl = redis.setresp and clock ~= MANUAL_CLOCK

local change
if ARGV[2] then
  READ_CHANGE
end

local reply = { pack('<dB', now, time_refused), '', '' }
-- By a key's number: its value, if it is a meter's, and whether it has become empty. It is then deleted only at the end,
-- because while its cluster slot is moving, Redis lets no command touch a key that has gone.
local stored, emptied, apply
-- A list of several is read twice: first only to judge it, and then, from its start, to change it.
local replied, list_start = 1, position
local admitted, sound, is_judged = true, true, false

while position <= #input do
  local is_first = position == list_start
  local algorithm, action, flags, number, limit, capacity, window, amount, bound, block_for
  algorithm, action, flags, number, limit, capacity, window, amount, bound, block_for, position =
    read('<BBBHdddddd', input, position)
  local key, is_emptied = keys[number], emptied and emptied[number]
  local lockout, usual_cost, aligned_window = 0, 1, nil
  if flags >= DETAILED then
    lockout, usual_cost, position = read('<dd', input, position)
    flags = flags - DETAILED
  end
  if flags >= ALIGNED then
    -- The time left in the aligned window that holds now. The client knows the time zone and this server
    -- knows the time, so the client sends the two ends that follow `from`. Beyond them, windows are regular.
    local from, first, second
    from, first, second, position = read('<ddd', input, position)
    aligned_window = now < from and fmod(first - now - 1, window) + 1
      or now < first and first - now
      or now < second and second - now
      or window - fmod(now - second, window)
    flags = flags - ALIGNED
  end
  local is_last = flags % 2 == LAST
  local is_final = is_judged or (is_last and is_first)
  local verdict, record = FITS, nil

  if HAS(apply) then
    -- For an algorithm that keeps its key in its own way. Returns the verdict and, if `is_final`, the record.
    apply = apply or function(algorithm, key, number, is_emptied, action, capacity, window, amount, bound, block_for,
                              lockout, usual_cost, aligned_window, is_final, admitted)
      local function set_emptied(is_so)
        is_emptied, emptied = is_so, emptied or {}
        emptied[number] = is_so or nil
      end
      EACH(apply)
    end
    verdict, record = apply(algorithm, key, number, is_emptied, action, capacity, window, amount, bound, block_for,
                            lockout, usual_cost, aligned_window, is_final and sound, admitted)
    if verdict == FOREIGN then sound = false end
    if verdict == OVER then admitted = admitted and flags >= SHADOW end
  else
    -- Bring a meter's stored state up to now. `began` is when a provisional block did, with the state then.
    local blocked, at, used, extra, load, began, used_then, extra_then = 0, now, 0, 0, 0
    local stored_end, must_be_new
    stored = stored or call('MGET', unpack(keys))
    if action ~= RESET and not is_emptied then
      local value = stored[number]
      if not value then
        -- MGET shows a key of another type as missing. A lone take finds that out as it writes.
        must_be_new = action == TAKE and is_last and is_first
        if not (must_be_new or is_judged and sound) and is_foreign(redis.pcall('GET', key)) then verdict = FOREIGN end
      elseif #value ~= 25 then
        verdict = FOREIGN
      else
        blocked, at, used, extra = read('<Bddd', value)
        if not (blocked <= 1 and at >= 0 and at < 2 ^ 53
            and used >= 0 and used <= MAX_USED and extra >= 0 and extra <= MAX_USED) then
          verdict, blocked, at, used, extra = FOREIGN, 0, now, 0, 0
        else
          if blocked == 1 and at % 1 > 0 then
            -- Half a microsecond marks it, so that to a reader who knows of no such thing it is a plain block.
            at = at - at % 1
            began, used_then, extra_then = math.max(at - lockout, 0), used, extra
            used, extra = after(algorithm, at - began, limit, window, began, used, extra)
          elseif can_keep_ttl and blocked == 0 then
            local lifetime
            EACH(lifetime)
            stored_end = at + lifetime
          end
          used, extra, load = after(algorithm, now > at and now - at or 0, limit, window, at, used, extra)
          if now >= at then blocked, at, began = 0, now, nil end
        end
      end
    end

    -- See whether a take fits. `bound` is its longest delay. A waiter's may be for a moment to come.
    if block_for < 0 then load = select(3, after(algorithm, -block_for, limit, window, at, used, extra)) end
    if verdict == FOREIGN then
      sound = false
    elseif action == TAKE and (blocked == 1 or capacity == 0 or amount > 0 and (load + amount > capacity
        or bound >= 0 and math.max(after(algorithm, bound, limit, window, at, used, extra)) > 0)) then
      verdict, admitted = OVER, admitted and flags >= SHADOW
    end

    if is_final then
      -- Change the state. `provisional` is the value to store, where that is not the one to report.
      local changed, provisional = sound, nil
      if not changed then
        -- A foreign value fails the whole list.
      elseif action == DEBIT or (action == TAKE and verdict == FITS and admitted and amount > 0) then
        if HAS(open) and extra == 0 then
          EACH(open)
        end
        used = used + amount
        if used > MAX_USED then used = MAX_USED end
      elseif action == BLOCK
          or (verdict == OVER and block_for > 0 and blocked == 0 and amount <= capacity and capacity > 0) then
        local ends = now + (action == BLOCK and amount or block_for)
        if action == TAKE and block_for == lockout and at == now then
          provisional = pack('<Bddd', 1, ends + 0.5, used, extra)
        end
        if ends >= at then
          used, extra = after(algorithm, ends - at, limit, window, at, used, extra)
          at = ends
        end
        blocked = 1
      elseif action == CARRY then
        local here = { at = at, used = used, extra = extra, block_end = blocked * at }
        blocked, at, used, extra, provisional = change.merge(algorithm, limit, window, stored[1], here)
      elseif action == REFUND or action == UNDO then
        -- `charged_until` is the end of the span that the units were charged in, or negative if any will do.
        local function refunded(algorithm, units, charged_until, window, at, used, extra)
          EACH(refunded)
          return used, extra
        end
        if not (action == UNDO and began and began <= now) then
          used, extra = refunded(algorithm, amount, bound, window, at, used, extra)
        elseif block_for > began then
          -- `block_for` is until when the charge was felt. Without it, the key may not have gone over.
          used, extra = refunded(algorithm, amount, bound, window, began, used_then, extra_then)
          if select(3, after(algorithm, 0, limit, window, began, used, extra)) + usual_cost <= capacity then
            blocked, at = 0, now
          else
            provisional = pack('<Bddd', 1, at + 0.5, used, extra)
          end
          used, extra = after(algorithm, at - began, limit, window, began, used, extra)
        else
          changed = false
        end
      else
        changed = action == RESET
      end

      if verdict == OVER and not changed and blocked == 0 and clock ~= MANUAL_CLOCK then
        EACH(refused)
      end

      -- Store it. A key expires only once it equals a new one.
      record = pack('<Bddd', blocked, at, used, extra)
      if changed then
        local value = (used > 0 or extra > 0 or blocked == 1) and (provisional or record)
        local lifetime
        EACH(lifetime)
        if not value then
          emptied = emptied or {}
          emptied[number] = true
        elseif blocked == 0 and at + lifetime == stored_end then
          -- Not for a block, which a TTL that was set under a higher limit may not outlast.
          call('SET', key, value, 'KEEPTTL')
        elseif not must_be_new then
          call('SET', key, value, 'PX', ttl_of(at - now + lifetime, margin))
        elseif not call('SET', key, value, 'PX', ttl_of(at - now + lifetime, margin), 'NX') then
          verdict, sound, value = FOREIGN, false, false
        end
        stored[number] = value
        if value and is_emptied then emptied[number] = nil end
      end
    end
  end

  if is_final then
    if not sound then verdict, record = verdict == FOREIGN and FOREIGN or SKIPPED, '' end
    reply[replied + 1] = verdict
    reply[replied + 2] = record
    replied = replied + 2
  end
  if is_last and is_final then
    list_start, admitted, sound, is_judged = position, true, true, false
  elseif is_last then
    position, is_judged = list_start, true
  end
end

if emptied then
  for number in pairs(emptied) do call('DEL', keys[number]) end
end
return table.concat(reply)
