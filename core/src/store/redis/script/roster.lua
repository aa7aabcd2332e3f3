-- Adds lines to a roster or, if it is given none, returns those that have not expired.
--
-- KEYS[1] holds the lines, the newest first. Each is its expiry in Unix seconds, its group, the room for that group,
-- and its text, with spaces between. ARGV is the time, and then the new lines.

local MOST_LINES = 256
local now = tonumber(ARGV[1])
local lines, seen, sizes, last_expiry = {}, {}, {}, now

local function keep(line)
  local expiry, group, room, text = string.match(line, '^(%d+) (%S+) (%d+) (.+)$')
  if not expiry or tonumber(expiry) <= now or seen[text] then return end
  seen[text], sizes[group] = true, (sizes[group] or 0) + 1
  if sizes[group] <= tonumber(room) and #lines < MOST_LINES then
    lines[#lines + 1], last_expiry = line, math.max(last_expiry, tonumber(expiry))
  end
end

for index = 2, #ARGV do keep(ARGV[index]) end
for line in string.gmatch(redis.call('GET', KEYS[1]) or '', '[^\n]+') do keep(line) end
if #ARGV == 1 then return table.concat(lines, '\n') end
redis.call('SET', KEYS[1], table.concat(lines, '\n'), 'EX', string.format('%d', last_expiry - now))
return ''
