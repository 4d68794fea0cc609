-- For wrk: stores a new key with each request, and prints the keys that were acknowledged.
-- Arguments: a file of requests, each ended by a zero byte, and a digit that starts this run's keys.

local threads = {}
local requests, run, sent = {}, nil, 0
acknowledged, wrong = {}, 0

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  for request in io.open(arguments[1]):read("*a"):gmatch("(%Z+)%z") do
    table.insert(requests, request)
  end
  run = arguments[2]
end

function request()
  sent = sent + 1
  -- The number is as long as its placeholder, so that Content-Length holds.
  return (requests[sent % #requests + 1]:gsub("NUMBERHERE", string.format("%s%09d", run, sent)))
end

function response(_, _, body)
  local key = body:match('"Stored ([%w-]+)"')
  if key then
    table.insert(acknowledged, key)
  else
    wrong = wrong + 1
  end
end

function done()
  print(table.concat(threads[1]:get("acknowledged"), " "))
  print(threads[1]:get("wrong"))
end
