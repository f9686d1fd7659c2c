-- One gateway's call on one team's account. The gateway reports its totals, has
-- its new holds judged, and is reported everyone's totals. message.go defines the
-- argument and the reply. Buckets and holds must behave as in policy.Account, and
-- one suite of tests runs against both.
local accountKey, spendingKey = KEYS[1], KEYS[2]
local m = cjson.decode(ARGV[1])

local SECOND, MINUTE = 1e6, 6e7
local LEASE = 5 * SECOND -- how long a silent gateway's holds still count
local QUIET = 3 * SECOND -- after this long, no cost is still on its way to the entries
local GRANTED, REQUESTS, TOKENS, OPEN, HELD, SPENT, TAKEN = 0, 1, 2, 3, 4, 5, 6

local now = m.Now
if not now then
  local time = redis.call('TIME')
  now = time[1] * SECOND + time[2]
end

local function text(number) return string.format('%.17g', number) end

local function numbers(value) return struct.unpack('<dddd', value) end
local function packed(a, b, c, d) return struct.pack('<dddd', a, b, c, d) end

local function load(key)
  local flat, fields = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

-- Money is whole dollars and nanodollars, since a double is exact only up to $9m.
local function usd(digits) return {tonumber(digits:sub(1, -10)) or 0, tonumber(digits:sub(-9))} end
local function minus(a, b) return (a[1] - b[1]) * 1e9 + (a[2] - b[2]) end
local function plus(a, b)
  local nanos = a[2] + b[2]
  return {math.min(a[1] + b[1] + math.floor(nanos / 1e9), 4e9), nanos % 1e9}
end
local function digitsOf(a) return string.format('%.0f%09.0f', a[1], a[2]) end
local NOTHING = {0, 0}

-- A message that is late or repeated changes nothing, and one that builds on
-- what Redis has lost is refused, so that the gateway sends a full one.
local account, budget = load(accountKey), m.Budget
local spending = budget and load(spendingKey)
local runField = 'run ' .. m.Run
local lastNumber = account[runField] and numbers(account[runField]) or 0
if lastNumber >= m.Number then return redis.error_reply('REPEATED this message has been overtaken') end
if not m.Full and (lastNumber ~= m.Number - 1 or budget and not spending.running) then
  return redis.error_reply('FORGOTTEN earlier messages are missing')
end

-- A run's field has the number and time of its last message, its load, and its
-- longest answer. An older release reads only the parts that it knows, so new
-- parts go at the end.
local OPEN_NOW, HELD_COST, OVERDRAFTS, SLACK_COST, GROWTH_TOKENS, GROWTH_COST, LONGEST = 1, 2, 3, 5, 6, 7, 8
local function partOf(run, part)
  local at = 8 * (part + 1)
  return #run > at and struct.unpack('<d', run, at + 1) or 0
end

local own, others, othersLongest = m.Load, {}, 0
for i = 1, #own do others[i] = 0 end
for field, value in pairs(account) do
  if field ~= runField and field:sub(1, 4) == 'run ' then
    local _, renewed = numbers(value)
    if math.abs(now - renewed) > LEASE then
      redis.call('HDEL', accountKey, field)
    else
      for i = 1, #own do others[i] = others[i] + partOf(value, i) end
      othersLongest = math.max(othersLongest, partOf(value, LONGEST))
    end
  end
end

local function add(b, amount)
  b.level = b.level + amount
  if b.level >= b.size then b.level, b.fills = b.size, b.fills + 1 end
end

local function openBucket(name, reported)
  local b = {name = name, size = reported.Limit, level = reported.Left, fills = 0}
  if b.size == 0 then return b end
  if account[name] then
    local limit, at = b.size, nil
    b.size, b.level, b.fills, at = numbers(account[name])
    if now > at then add(b, (now - at) * b.size / MINUTE) end
    if limit ~= b.size then b.size, b.level = limit, math.max(limit - (b.size - b.level), math.min(b.level, 0)) end
  end
  for _, c in ipairs(reported.Corrections or {}) do
    if c.Amount < 0 or c.Fills == b.fills then add(b, c.Amount) end
  end
  return b
end

-- Waits are in milliseconds.
local function waitFor(b, amount)
  if b.size == 0 then return 0 end
  local wait = math.ceil((math.min(math.max(amount, 1), b.size) - b.level) * 6e4 / b.size - 1e-6)
  return math.min(math.max(wait, 0), 365 * 864e5)
end

local requests, tokens = openBucket('requests', m.Requests), openBucket('tokens', m.Tokens)

-- spending.go describes the entries, and the rules by which they merge.
local function mergeEntry(field, value)
  local old, kind = spending[field], field:sub(1, 6)
  if old and kind == 'count ' and cjson.decode(value).Taken <= cjson.decode(old).Taken then return end
  if old and kind ~= 'count ' and minus(usd(value), usd(old)) <= 0 then return end
  spending[field] = value
  redis.call('HSET', spendingKey, field, value)
end

local function addUpSpending()
  local counts, tallied, total, repricings = {}, {}, NOTHING, 0
  for field, value in pairs(spending) do
    if field:sub(1, 6) == 'count ' then counts[field:sub(7)] = cjson.decode(value) end
  end
  for field, value in pairs(spending) do
    local ledger, priced, interval = field:match('^tally (%S+) (%S+) (%d+) ')
    local count = counts[ledger or false]
    if count and (tonumber(priced) ~= count.Repricings or tonumber(interval) < count.RecentFrom) then
      spending[field] = nil
      redis.call('HDEL', spendingKey, field)
    elseif ledger then
      local where = ledger .. ' ' .. interval
      tallied[where] = plus(tallied[where] or NOTHING, usd(value))
    end
  end
  for ledger, count in pairs(counts) do
    total, repricings = plus(total, usd(count.Earlier)), repricings + count.Repricings
    for interval, value in pairs(count.Recent or {}) do
      local where = ledger .. ' ' .. interval
      if minus(usd(value), tallied[where] or NOTHING) > 0 then tallied[where] = usd(value) end
    end
  end
  for _, amount in pairs(tallied) do total = plus(total, amount) end
  return total, repricings
end

-- The running total takes each cost at once. The entries can lag behind it, so they
-- may lower that total only when spending has paused or prices have changed.
local spent = NOTHING
if budget then
  local grew, repricings = 0, 0
  if spending.running then
    spent = {}
    spent[1], spent[2], grew, repricings = numbers(spending.running)
  end
  if not m.Full and budget.Spent ~= '0' then spent, grew = plus(spent, usd(budget.Spent)), now end
  for field, value in pairs(budget.Entries or {}) do mergeEntry(field, value) end
  if m.Merge then
    local total, repricingsNow = addUpSpending()
    if minus(total, spent) > 0 or math.abs(now - grew) > QUIET or repricingsNow ~= repricings then spent = total end
    repricings = repricingsNow
  end
  redis.call('HSET', spendingKey, 'running', packed(spent[1], spent[2], grew, repricings))
  if m.Merge then redis.call('EXPIRE', spendingKey, budget.KeepFor) end
end

local function all(part) return own[part] + others[part] end

local function judgeByBudget(hold)
  if not budget or hold.Downshifted and hold.Cost == 0 then return GRANTED end
  local left = minus(usd(hold.Downshifted and budget.Ceiling or budget.USD), spent)
  if left <= 0 then return SPENT end
  local available, more = left - all(HELD_COST), hold.MoreLoad[HELD_COST]
  if not hold.Replaces then
    available = available - math.min(all(GROWTH_COST), math.floor(math.max(available + all(SLACK_COST), 0) / 2))
  end
  if hold.Cost == 0 or more <= available or hold.Overdraft and available + hold.Cost - more > 0 then return GRANTED end
  return HELD
end

local function untilOneEnds()
  if m.UsualTime == 0 then return 1e3 end
  return math.min(math.max(m.UsualTime / math.max(all(OPEN_NOW), 1), 100), 6e4)
end

local function judge(hold)
  if hold.Covered then return GRANTED, 0 end
  local cause = judgeByBudget(hold)
  if cause == SPENT then return cause, 0 end
  if cause == GRANTED and hold.MoreLoad[OVERDRAFTS] > 0 and all(OVERDRAFTS) > 0 then cause = TAKEN end
  local wait = cause == GRANTED and 0 or untilOneEnds()
  if not hold.Replaces or hold.Tokens > 0 then
    local kept = hold.Replaces and 0 or math.min(all(GROWTH_TOKENS), math.floor(tokens.size / 4))
    local tokenWait = waitFor(tokens, hold.Tokens + kept)
    if tokenWait > wait then cause, wait = TOKENS, tokenWait end
  end
  if not hold.Replaces then
    local requestWait = waitFor(requests, 1)
    if requestWait > 0 then return REQUESTS, math.max(wait, requestWait) end
    if m.Concurrency > 0 and all(OPEN_NOW) >= m.Concurrency then return OPEN, math.max(wait, untilOneEnds()) end
  end
  return cause, wait
end

local function decide(hold)
  local cause, wait = judge(hold)
  if cause == GRANTED then
    for i, change in ipairs(hold.MoreLoad) do own[i] = own[i] + change end
    tokens.level = tokens.level - hold.Tokens
    if not hold.Replaces then requests.level = requests.level - 1 end
  end
  return {Cause = cause, Wait = wait}
end

local reply = {Spent = digitsOf(spent), Others = {}, OthersLongest = othersLongest}
for i, part in ipairs(others) do reply.Others[i] = text(part) end
if m.Holds then
  reply.Decisions = {}
  for i, hold in ipairs(m.Holds) do reply.Decisions[i] = decide(hold) end
end
if budget and m.Merge then
  spending.running = nil
  reply.Spending = spending
end

own[LONGEST] = m.Longest
local changes = {runField, struct.pack('<dd' .. string.rep('d', #own), m.Number, now, unpack(own))}
for _, b in ipairs({requests, tokens}) do
  if b.size > 0 then
    table.insert(changes, b.name)
    table.insert(changes, packed(b.size, b.level, b.fills, now))
    reply[b.name] = {Left = text(b.level), Fills = b.fills}
  end
end
redis.call('HSET', accountKey, unpack(changes))
if m.Merge then redis.call('EXPIRE', accountKey, 3600) end
return cjson.encode(reply)
