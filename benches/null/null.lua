-- For wrk: asks for random rows, and checks every response.
-- Its arguments are the number of rows, the value of the Connection field, and the seconds of its ramp.

require "totals"

local ffi = require "ffi"
ffi.cdef "int clock_gettime(int clock, long *time);"
local MONOTONIC, time = 1, ffi.new("long[2]")

local function now()
   ffi.C.clock_gettime(MONOTONIC, time)
   return tonumber(time[0]) + tonumber(time[1]) / 1e9
end

local rows, tail, ramp_end
local good = 0

function init(args)
   math.randomseed(os.time() * 100 + seed)
   rows, ramp_end = tonumber(args[1]), now() + tonumber(args[3])
   tail = " HTTP/1.1\r\nHost: " .. wrk.headers["Host"] .. "\r\nConnection: " .. args[2] .. "\r\n\r\n"
end

function request()
   return "GET /null?id=" .. math.random(rows) .. tail
end

function response(status, headers, body)
   if ramp_end and now() < ramp_end then
      early = early + 1
   else
      ramp_end = nil
   end
   local id, x, y = string.match(body or "", "QRY (%d+) (%d+) (%x+)")
   if status == 200 and id and id == x and #y == 40 then
      good = good + 1
      -- wrk has no SHA-1, so the benchmark checks these.
      if good % 500 == 1 then
         samples = samples .. string.format('["%s","%s"],', x, y)
      end
   else
      wrong = wrong + 1
   end
end
