-- For wrk: sends the prepared requests in rotation, and checks every reply.
-- Arguments: a file of requests, each ended by a zero byte, and the text that a reply must hold.

local threads = {}
local requests, expected, sent = {}, nil, 0
wrong, example = 0, ""

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  for request in io.open(arguments[1]):read("*a"):gmatch("(%Z+)%z") do
    local before, after = request:match('^(.-"id":)%d+(.*)$')
    table.insert(requests, { before, after })
  end
  expected = arguments[2]
end

function request()
  sent = sent + 1
  local parts = requests[sent % #requests + 1]
  -- Every id has nine digits, so that Content-Length holds.
  return parts[1] .. (100000000 + sent) .. parts[2]
end

function response(status, _, body)
  if status ~= 200 or not body:find(expected, 1, true) then
    wrong, example = wrong + 1, status .. " " .. body:sub(1, 300)
  end
end

function done(summary, latency)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write + errors.timeout
  local failed = threads[1]:get("wrong") + lost
  print(threads[1]:get("example"))
  print(failed, summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000)
end
