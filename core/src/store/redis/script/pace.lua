-- The pace of calls, and the pause after a refusal: the twin of algorithm/pace.rs and learned.rs. For a lesson, `bound`
-- is its mark's `sent`, and its news follows in the input.
--
-- The key is a string of 9 doubles. Its phases, from 0, are cold, open, searching and found.

function apply(key, action, capacity, bound, is_final, admitted)
  local news, is_guess, is_explained, pause, bucket
  if action == LEARN then news, is_guess, is_explained, pause, bucket, position = read('<Bdddd', input, position) end
  if action == RESET and is_final then set_emptied(true) end
  local value = action ~= RESET and not is_emptied and redis.pcall('GET', key)
  if is_foreign(value) or value and #value ~= 72 then return FOREIGN end
  local form, total = '<ddddddddd', (1 + fmod(now, 4093)) * 2 ^ 40
  local rate, next_at, paused_until, phase, sent, cut, cut_at, strikes, forward =
    read(form, value or pack(form, 5, 0, 0, 0, total, total, now, 0, 0))
  local verdict = action == TAKE and next_at > now and OVER or FITS
  if not is_final then return verdict end
  local changes = action == LEARN or (action == TAKE and verdict == FITS and admitted)
  if not (value or changes) then return verdict, pack('<Bddddd', 0, now, 0, 0, 0, 0) end

  local min, max = math.min, math.max
  local wait = phase == 0 and min(next_at - now, 20000) or next_at - now
  local extra, more, room = 0, 0, math.ceil(max(wait - max(paused_until - now, 0), 0))
  if action == TAKE and changes then
    sent, next_at = sent + 1, max(next_at, now - (phase == 1 and 250000 or 50000)) + 1e6 / rate
    if phase == 0 then next_at = max(next_at, cut_at + 1e6) end
    local calls = max(60, 45 * rate)
    rate = min(1e6, rate + (phase == 1 and 4 or phase == 3 and 2 * rate * (sent - cut) / (calls * calls) or 1))
    extra, more = sent, forward
  elseif news == REFUSAL then
    local is_own = bound <= sent and sent - bound < 2 ^ 39
    local is_news = is_own and bound > cut or not is_own and now >= paused_until
    if is_news then
      local served, was_spaced = is_own and bound - cut - 1 or 0, phase >= 2
      local earned = served * 1e6 / max(now - cut_at + (was_spaced and 0 or pause), 50000)
      if is_explained == 1 or not (was_spaced and (served + 1) * 8 * 1e6 >= rate * (now - paused_until)) then
        rate, phase = max(earned, 5), 2
      elseif served > 0 then
        local kept = phase == 2 and 0.6 or min(max(served / (served + 4), 0.5), 0.9)
        rate, phase = min(max(rate * kept, earned), 2 * earned), 3
      end
      strikes, cut, cut_at = was_spaced and served == 0 and min(strikes + 1, 32) or 0, sent, now
      if is_guess == 1 then pause = pause * 2 ^ strikes end
    end
    if is_news or is_guess == 0 then
      paused_until = max(paused_until, now + min(pause, LONGEST_HOLD))
      next_at = paused_until
    end
  elseif news and phase <= 1 then
    if news == BUCKET or news == WINDOW or news == FORWARD then
      phase, rate, next_at = 1, 1e6, now - 250000
    elseif news == SILENCE and phase == 0 then
      phase, rate, next_at = 1, max(rate, 50), now - 250000
    else
      next_at = min(next_at, now)
    end
  end
  if news == FORWARD then forward = bucket end

  local at = max(paused_until, now)
  if changes then
    call('SET', key, pack(form, rate, next_at, paused_until, phase, sent, cut, cut_at, strikes, forward),
      'PX', ttl_of(at - now + LONGEST_HOLD, margin))
    if is_emptied then set_emptied(false) end
  end
  if action ~= TAKE then extra, more, room = phase >= 2 and rate * 3600 or 0, 3600e6, 0 end
  local available = now < next_at and 0 or 1 + min(now - next_at, phase == 1 and 250000 or 50000) * rate / 1e6
  return verdict, pack('<Bddddd', at > now and 1 or 0, at, capacity - math.floor(available), extra, more, room)
end
