-- For wrk: POST the file in the first argument, with a counter in place of its first @@@@@@@@@, so that no
-- two requests are the same. Then come the counter's start, and each connection's mean pause in milliseconds.
local before, after, count, pause = nil, nil, 0, 0

function init(args)
  local file = assert(io.open(args[1], "rb"))
  local whole = wrk.format("POST", "/mutate", {["Content-Type"] = "application/json"}, file:read("*a"))
  local at = assert(whole:find("@@@@@@@@@", 1, true))
  before, after = whole:sub(1, at - 1), whole:sub(at + 9)
  count, pause = tonumber(args[2]), tonumber(args[3])
  if pause > 0 then
    delay = function() return math.floor(math.random() * 2 * pause + 0.5) end
  end
end

function request()
  count = count + 1
  return before .. string.format("%09d", count) .. after
end

function done(summary, latency)
  local e = summary.errors
  io.write(string.format('{"requests": %d, "seconds": %f, "errors": %d, "p50": %f, "p99": %f, "longest": %f}\n',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3))
end
