-- For wrk: asks for random rows, and checks every response.
-- Its arguments are the number of rows and the value of the Connection field.

local threads = {}

function setup(thread)
   table.insert(threads, thread)
   thread:set("seed", #threads)
end

local rows, tail

function init(args)
   math.randomseed(os.time() * 100 + seed)
   rows = tonumber(args[1])
   tail = " HTTP/1.1\r\nHost: " .. wrk.headers["Host"] .. "\r\nConnection: " .. args[2] .. "\r\n\r\n"
   good, bad, samples = 0, 0, ""
end

function request()
   return "GET /null?id=" .. math.random(rows) .. tail
end

function response(status, headers, body)
   local id, x, y = string.match(body or "", "QRY (%d+) (%d+) (%x+)")
   if status == 200 and id and id == x and #y == 40 then
      good = good + 1
      -- wrk has no SHA-1, so the benchmark checks these.
      if good % 500 == 1 then
         samples = samples .. string.format('["%s","%s"],', x, y)
      end
   else
      bad = bad + 1
   end
end

function done(summary, latency)
   local good, bad, samples = 0, 0, ""
   for _, thread in ipairs(threads) do
      good, bad = good + thread:get("good"), bad + thread:get("bad")
      samples = samples .. thread:get("samples")
   end
   local errors = summary.errors
   print(string.format(
      '{"good":%d,"bad":%d,"micros":%d,"p50":%d,"p99":%d,"samples":[%s]}',
      good, bad + errors.connect + errors.read + errors.write + errors.timeout,
      summary.duration, latency:percentile(50), latency:percentile(99), samples:sub(1, -2)))
end
