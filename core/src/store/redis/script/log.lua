-- The sliding log: the twin of algorithm/log.rs and ledger.rs.
--
-- The key is a list of lines, oldest first: when the line ends, the running total (doubles), and its
-- units (2 bytes). A block stands before them: when it ends (double), and whether it is provisional (byte).

function apply(key, action, capacity, window, amount, bound, block_for, lockout, usual_cost, is_final, admitted)
  if action == RESET and is_final then
    if is_foreign(redis.pcall('LLEN', key)) then call('DEL', key) else set_emptied(true) end
  end
  local length = action ~= RESET and not is_emptied and redis.pcall('LLEN', key) or 0
  if is_foreign(length) then return FOREIGN end

  -- What has been read or written, by index. A line of another shape ends the list's work before it writes.
  local seen, is_sound = {}, true
  local function line(index)
    local text = seen[index] or call('LINDEX', key, index)
    seen[index] = text
    if #text == 18 then return read('<ddH', text) end
    is_sound = false
    return 0, 0, 0
  end
  -- The first index from `low` whose end (field 1) or total (field 2) is over `value`, or the length.
  local function search(low, field, value)
    local start, high, stride = low, length, 0
    while low < high do
      local half = (high - low - (high - low) % 2) / 2
      local probe = low + (stride < half and stride or half)
      if (select(field, line(probe))) > value then high = probe else low, stride = probe + 1, probe - start end
    end
    return low
  end

  local start, at, is_provisional = 0, now, false
  if length > 0 then
    seen[0] = call('LINDEX', key, '0')
    if #seen[0] == 9 and seen[0]:byte(9) <= 1 then
      local ends, mark = read('<dB', seen[0])
      start, at, is_provisional = 1, math.max(ends, now), mark == 1
    end
  end
  local newest_end, total, newest_units = 0, 0, 0
  if length > start then newest_end, total, newest_units = line(length - 1) end
  -- The load at a time, and the index of the first line that counts then.
  local function load_at(time)
    if newest_end <= time then return 0, length end
    local first = search(start, 1, time)
    local _, total_then, units = line(first)
    return total - total_then + units, first
  end

  local load, first = load_at(at)
  if not is_sound then return FOREIGN end
  local is_over = action == TAKE and (at > now or capacity == 0 or amount > 0 and load + amount > capacity)
  if not is_final then return is_over and OVER or FITS end

  -- The lines of a list that is emptied stay until there are others.
  local function keep(from, to)
    if from > to then set_emptied(true) else call('LTRIM', key, from, to) end
  end
  local function push(command, ...)
    local new_length = call(command, key, ...)
    if not is_emptied then return new_length end
    local count = select('#', ...)
    if command == 'LPUSH' then keep(0, count - 1) else keep(-count, -1) end
    set_emptied(false)
    return count
  end

  local changed = true
  local is_charge = amount > 0 and (action == DEBIT or (action == TAKE and not is_over and admitted))
  if action == BLOCK or (is_over and block_for > 0 and at == now and amount <= capacity and capacity > 0) then
    at = math.max(at, now + (action == BLOCK and amount or block_for))
    local block = pack('<dB', at, action == TAKE and block_for == lockout and 1 or 0)
    if start == 1 then call('LSET', key, '0', block) else push('LPUSH', block) end
    start, length, seen = 1, length + 1 - start, {}
  elseif is_charge or action == REFUND or action == UNDO or action == CARRY then
    if action == CARRY then
      -- Puts the block that there is to be in place of the old one, and of any lines that a reset has voided.
      local block_end = change.block_end(at)
      is_provisional = block_end == change.to.block_end and change.is_provisional
        or block_end ~= change.to.block_end and is_provisional
      first = search(start, 1, math.max(change.reset_at > 0 and change.reset_at + window or 0, block_end > 0 and 0 or now))
      keep(first, length - 1)
      start, length, first, seen, at = 0, length - first, 0, {}, math.max(block_end, now)
      if length == 0 then newest_end, total = 0, 0 end
      if at > now then start, length = 1, push('LPUSH', pack('<dB', at, is_provisional and 1 or 0)) end
    end
    -- A lockout may have to look back at the lines that it began with.
    if at == now and first > 0 then
      keep(first, length - 1)
      start, length, seen = 0, length - first, { [0] = seen[first] }
      if length == 0 then newest_end, total = 0, 0 end
    end
    if is_charge then
      local is_joined = newest_end >= now + window or length - start >= LONGEST_LOG
      if not is_joined then newest_units = 0 end
      local added = math.min(amount, 65535 - newest_units)
      newest_end, total = math.max(newest_end, now + window), total + added
      local text = pack('<ddH', newest_end, total, newest_units + added)
      if is_joined then call('LSET', key, '-1', text) else length = push('RPUSH', text) end
      seen[length - 1] = text
    else
      -- Each amendment has a line's end, the units to add to it and the fewest that it is left with. They are in order.
      local function amend(amendments)
        if #amendments == 0 then return end
        local low = search(start, 1, amendments[1][1] - 1)
        local high, running = search(low, 1, amendments[#amendments][1]), total
        if low < length then
          local _, total_then, units = line(low)
          running = total_then - units
        end
        local old, next = high > low and call('LRANGE', key, low, high - 1) or {}, 1
        local ends_of, units_of, count, gain, room = {}, {}, 0, 0, LONGEST_LOG - length + start
        for _, amendment in ipairs(amendments) do
          local ends, added, fewest, had = amendment[1], amendment[2], amendment[3], 0
          while old[next] and #old[next] == 18 do
            local old_end, _, units = read('<ddH', old[next])
            if old_end > ends then break end
            next = next + 1
            if old_end == ends then had = units else count = count + 1; ends_of[count], units_of[count] = old_end, units end
          end
          local units = (had > 0 or added > 0) and math.max(had + added, fewest) or 0
          if had == 0 and units > 0 then
            room = room - 1
            -- In a full log, a new line takes in the one before it.
            if room < 0 and count > 0 then had, units, count = units_of[count], units + units_of[count], count - 1 end
          end
          units = math.min(units, 65535)
          gain = gain + units - had
          if units > 0 then count = count + 1; ends_of[count], units_of[count] = ends, units end
        end
        if gain == 0 and #amendments == 1 then return end

        -- Only differences of totals are read, so the lines on the shorter side take up the gain.
        local is_front, lines = low <= length - high, {}
        local side = not is_front and call('LRANGE', key, high, '-1') or low > 0 and call('LRANGE', key, '0', low - 1) or {}
        local function place(number) return is_front and count + 1 - number or number end
        if is_front then running = running - gain end
        for number = 1, count do
          running = running + units_of[number]
          lines[place(number)] = pack('<ddH', ends_of[number], running, units_of[number])
        end
        local step = is_front and -1 or 1
        for number = is_front and #side or 1, is_front and 1 or #side, step do
          local text = side[number]
          if #text == 18 then
            local ends, total_then, units = read('<ddH', text)
            text = pack('<ddH', ends, total_then + step * gain, units)
          end
          count = count + 1
          lines[count] = text
        end
        if is_front then keep(high, length - 1) else keep(0, low - 1) end
        -- Lua can pass only so many arguments.
        for from = 1, count, 1000 do
          push(is_front and 'LPUSH' or 'RPUSH', unpack(lines, from, math.min(from + 999, count)))
        end
        length, seen, newest_end, total = is_emptied and 0 or call('LLEN', key), {}, 0, 0
        if length > start then newest_end, total = line(length - 1) end
      end

      if action == UNDO then
        amend({ { bound, -amount, 0 } })
      elseif action == CARRY then
        -- The sender's charges in doubt are among its amendments, so any that arrived are taken out.
        local arrived, left, index = {}, change.charged, search(start, 1, math.max(change.newest_end - 1, now))
        while left > 0 and index < length and #arrived < 500 do
          local ends, _, units = line(index)
          units = math.min(left, units - (ends == change.newest_end and change.newest_units or 0))
          if units > 0 then arrived[#arrived + 1], left = { ends, -units, 0 }, left - units end
          index = index + 1
        end
        amend(arrived)
        amend(change.amendments)
      elseif length > start and amount > 0 then
        -- A refund takes the newest units, and drops the lines that it empties.
        local index = search(start, 2, total - amount)
        local ends, total_then = line(index)
        keep(0, index)
        length, newest_end, amount, total = index + 1, ends, amount - total + total_then, total_then
        amend({ { ends, -amount, 0 } })
      end
      -- `block_for` is until when the charge was felt. Without it, the key may not have gone over.
      local began = at - lockout
      if action == UNDO and is_provisional and at > now and began <= now and block_for > began
          and load_at(began) + usual_cost <= capacity then
        keep(1, length - 1)
        start, length, seen, at = 0, length - 1, {}, now
      end
    end
  else
    changed = false
  end

  local left = math.max(newest_end - at, 0)
  if changed then
    call('PEXPIRE', key, ttl_of(at - now + left, margin))
    load, first = load_at(at)
  end
  local function time_to_fall_to(units)
    if units < 0 or load <= units then return 0 end
    return line(search(first, 2, total - units - 1)) - at
  end
  local cost = action == TAKE and is_over and amount or usual_cost
  return is_over and OVER or FITS, pack('<Bddddd', at > now and 1 or 0, at, load, left,
    time_to_fall_to((at > now and capacity or math.min(load, capacity)) - 1),
    cost > 0 and time_to_fall_to(capacity - cost) or 0)
end
