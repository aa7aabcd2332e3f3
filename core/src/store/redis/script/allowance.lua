-- What a provider's figures say is left: the twin of algorithm/allowance.rs and learned.rs. `amount` is the cost. For a
-- lesson, `bound` and `block_for` are its mark's `sent` and `recent`, and its news follows in the input.
--
-- The key is a string of 15 doubles.

function apply(key, action, capacity, amount, bound, block_for, is_final, admitted)
  local news, stated, remaining, period, age
  if action == LEARN then news, stated, remaining, period, age, position = read('<Bdddd', input, position) end
  if action == RESET and is_final then set_emptied(true) end
  local value = action ~= RESET and not is_emptied and redis.pcall('GET', key)
  if is_foreign(value) or value and #value ~= 120 then return FOREIGN end
  local form, total = '<ddddddddddddddd', (1 + fmod(now, 4093)) * 2 ^ 40
  local kind, limit, span, level, at, ends, flying, sent, heard, counted, older, newer, newer_at, wants_first, held_until =
    read(form, value or pack(form, 0, 0, 0, 0, now, 0, 0, total, total, total, total, total, 0, 0, 0))
  local min, max = math.min, math.max
  if kind == 1 and now > at then
    level = min(limit, level + (now - at) * limit / span)
  elseif kind == 2 and now >= ends then
    level, flying, ends, heard, counted, wants_first = limit, 0, now + max(span, 1e6), sent, sent, 1
  end
  at = max(at, now)
  local function in_hand() return kind == 1 and limit * min(250000 / span, 0.25) or math.floor(limit / 100) end

  local wait, lacking = 0, min(amount + in_hand(), limit) - level
  if wants_first == 0 and now < held_until then
    wait = min(held_until - now, 20000)
  elseif lacking > 0 and amount <= limit then
    wait = kind == 1 and lacking * span / limit or ends - now
  end
  local verdict = action == TAKE and wait > 0 and OVER or FITS
  if not is_final then return verdict end
  local changes = action == LEARN or (action == TAKE and verdict == FITS and admitted)
  if not (value or changes) then return verdict, pack('<Bddddd', 0, now, 0, 0, 0, 0) end

  local cost = kind ~= 0 and amount > limit and 0 or amount
  local is_own = bound <= sent and sent - bound < 2 ^ 39
  local extra, more, room = 0, 0, math.ceil(wait)
  if action == TAKE and changes then
    local overtaking = kind == 1 and 300000 or 1e6
    if now >= newer_at + overtaking then
      older, newer, newer_at = now >= newer_at + 2 * overtaking and sent or newer, sent, now
    end
    if wants_first == 1 and now >= held_until then held_until = now + 1e6 end
    level, flying, wants_first, sent = level - cost, flying + cost, 0, sent + amount
    extra, more = sent, sent - older
  elseif action == LEARN and not (is_own and bound <= counted) then
    cost = is_own and min(cost, flying) or 0
    if news == SILENCE then
      wants_first, held_until = 0, 0
    elseif news ~= BUCKET and news ~= WINDOW then
      if news == UNUSED then level, flying = min(limit, level + cost), flying - cost end
      if held_until > 0 then wants_first = 1 end
    else
      local new_kind, new_limit = news == BUCKET and 1 or 2, stated > 0 and stated or max(limit, remaining + amount, 1)
      local figure, last_figure = min(new_limit, remaining + age * 1000 * new_limit / period), level + flying
      flying = flying - cost
      if is_own then
        counted = max(counted, bound - block_for)
        flying = min(flying, max(sent - counted - cost, 0))
      end
      if kind == 0 or figure <= last_figure or (is_own and bound > heard) then
        local is_same = new_kind == kind and new_limit == limit
        local is_same_window = is_same and figure <= last_figure and held_until == 0 and now + period < ends + 2e6
        ends = is_same_window and min(ends, now + period) or now + period
        span = is_same and kind == 2 and max(span, period) or period
        kind, limit, heard = new_kind, new_limit, sent
      else
        figure = last_figure
      end
      level, wants_first, held_until = min(limit, figure - flying), 0, 0
    end
  end

  if changes then
    call('SET', key, pack(form, kind, limit, span, level, at, ends, flying, sent, heard, counted, older, newer, newer_at,
      wants_first, held_until), 'PX', ttl_of(LONGEST_HOLD, margin))
    if is_emptied then set_emptied(false) end
  end
  if action ~= TAKE then extra, more, room = limit, kind == 2 and ends - now or span, kind == 2 and 1 or 0 end
  local available = wants_first == 0 and now < held_until and 0 or kind == 0 and capacity or max(level - in_hand(), 0)
  return verdict, pack('<Bddddd', 0, now, capacity - min(math.floor(available), capacity / 2), extra, more, room)
end
