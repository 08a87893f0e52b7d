-- For wrk: asks for random ones of the files 0.txt, 1.txt and so on, in the URL's directory.
-- Its argument is how many there are.

require "totals"

local requests = {}

function init(args)
   math.randomseed(os.time() * 100 + seed)
   local directory = string.match(wrk.path, ".*/")
   for number = 1, tonumber(args[1]) do
      requests[number] = wrk.format("GET", directory .. (number - 1) .. ".txt")
   end
end

function request()
   return requests[math.random(#requests)]
end
