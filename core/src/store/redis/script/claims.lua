-- Claims: the twin of algorithm/claims.rs. `window` is the lease, `amount` the cost, `bound` the owner and `block_for`
-- the spare units. The priority and the intent follow in the input.
--
-- The key is a string, with five doubles for each claim: the end of its lease, its owner, turns, cost and priority.

function apply(key, action, window, amount, bound, block_for, is_final, admitted)
  local priority, intent
  priority, intent, position = read('<dB', input, position)
  local value = not is_emptied and redis.pcall('GET', key) or ''
  if is_foreign(value) or #value % 40 > 0 then return FOREIGN end
  local list = {}
  for start = 1, #value, 40 do
    local ends, owner, turns, cost, rank = read('<ddddd', value, start)
    if ends > now then list[#list + 1] = { ends = ends, owner = owner, turns = turns, cost = cost, priority = rank } end
  end

  local function place()
    local most = 0
    for number, kept in ipairs(list) do
      if kept.priority == priority and kept.owner == bound then return number, kept.turns end
      if kept.priority == priority then most = math.max(most, kept.turns) end
    end
    return #list + 1, most
  end
  local function rivals()
    local count, more_urgent, ahead, own_number, own_turns = 0, 0, 0, place()
    for number, other in ipairs(list) do
      if other.owner ~= bound then
        count = count + 1
        if other.priority > priority then
          more_urgent, ahead = more_urgent + 1, ahead + other.cost
        elseif other.priority == priority then
          local is_level_and_first = other.turns == own_turns and number < own_number
          ahead = ahead + other.cost * math.max(own_turns - other.turns, is_level_and_first and 1 or 0)
        end
      end
    end
    return math.min(ahead, MAX_USED), more_urgent, count
  end

  local ahead, more_urgent, count = rivals()
  local is_over = intent ~= LEAVE and (more_urgent > 0 or ahead > block_for)
  if not is_final then return is_over and OVER or FITS end

  if intent ~= LOOK then
    local number, turns = place()
    local own = { ends = now + window, owner = bound, turns = turns, cost = amount, priority = priority }
    local has_turn = admitted and not is_over
    local keeps_place = not has_turn and intent ~= LEAVE
    if keeps_place and number <= #list then
      list[number] = own
    else
      for other = #list, 1, -1 do
        if list[other].owner == bound then table.remove(list, other) end
      end
      own.turns = turns + (has_turn and 1 or 0)
      if keeps_place or intent == STAY then list[#list + 1] = own end
    end
    local packed = {}
    for each, kept in ipairs(list) do
      packed[each] = pack('<ddddd', kept.ends, kept.owner, kept.turns, kept.cost, kept.priority)
    end
    if #list > 0 then
      call('SET', key, table.concat(packed), 'PX', ttl_of(window, margin))
      if is_emptied then set_emptied(false) end
    elseif value ~= '' then
      set_emptied(true)
    end
    ahead, more_urgent, count = rivals()
  end
  return is_over and OVER or FITS, pack('<Bddddd', 0, now, ahead, #list > 0 and window or 0, more_urgent, count)
end
