-- Slots: the twin of algorithm/slots.rs and ledger.rs. `window` is the lease, and `bound` the holder.
--
-- The key is a sorted set, with a member for each slot held: its holder (double) and its number (2 bytes),
-- scored by the end of its lease. A block is the member 'blocked', scored by minus its end. What is to go is
-- first given a score of 0, so that the set never becomes empty.

function apply(key, action, capacity, window, amount, bound, block_for, usual_cost, is_final, admitted)
  if action == RESET and is_final then
    if is_foreign(redis.pcall('ZADD', key, '0', 'blocked')) then call('DEL', key) end
    call('ZREMRANGEBYSCORE', key, '(0', '+inf')
  end
  local block = action ~= RESET and redis.pcall('ZSCORE', key, 'blocked')
  if is_foreign(block) then return FOREIGN end
  local at = math.max(-(block or 0), now)
  local largest = math.min(capacity, MOST_SLOTS_AT_ONCE)
  local is_over = action == TAKE and (at > now or capacity == 0 or amount > largest
    or amount > 0 and call('ZCOUNT', key, now + 1, '+inf') + amount > capacity)
  if not is_final then return is_over and OVER or FITS end

  -- A lease is never shortened, but by one that is over.
  local function hold(ends, holder, slots)
    for number = 1, slots do
      local slot = pack('<dH', holder, number)
      if ends <= now then
        call('ZADD', key, 'XX', '0', slot)
      elseif action == TAKE or tonumber(call('ZSCORE', key, slot) or 0) < ends then
        call('ZADD', key, ends, slot)
      end
    end
  end

  local changed = true
  if action == BLOCK or (is_over and block_for > 0 and at == now and amount <= largest and capacity > 0) then
    at = math.max(at, now + (action == BLOCK and amount or block_for))
    call('ZADD', key, -at, 'blocked')
  elseif amount > 0 and (action == RENEW or action == RELEASE or (action == TAKE and not is_over and admitted)) then
    hold(action == RELEASE and 0 or now + window, bound, amount)
  elseif action == CARRY then
    at = math.max(change.block_end(at), now)
    if at > now then call('ZADD', key, -at, 'blocked') end
    for _, amendment in ipairs(change.amendments) do hold(unpack(amendment)) end
  else
    changed = action == RESET
  end

  local load = call('ZCOUNT', key, at + 1, '+inf')
  local function time_to_fall_to(units)
    if units < 0 or load <= units then return 0 end
    return call('ZRANGE', key, -1 - units, -1 - units, 'WITHSCORES')[2] - at
  end
  local left = time_to_fall_to(0)
  if changed and at == now and load == 0 then
    set_emptied(true)
  elseif changed then
    if is_emptied then set_emptied(false) end
    call('ZREMRANGEBYSCORE', key, at > now and '0' or '-inf', now)
    call('PEXPIRE', key, ttl_of(at - now + left, margin))
  end
  local cost = action == TAKE and is_over and amount or usual_cost
  return is_over and OVER or FITS, pack('<Bddddd', at > now and 1 or 0, at, load, left,
    math.min(time_to_fall_to((at > now and capacity or math.min(load, capacity)) - 1), 1e6),
    cost > 0 and cost <= largest and math.min(time_to_fall_to(capacity - cost), 1e6) or 0)
end
