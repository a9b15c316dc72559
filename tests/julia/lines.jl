# Each way in which a line can allocate. Its comment has the MiB and the function.
using CUDA, Layers

floats(mib) = mib << 18

weights = CuArray{Float32}(undef, floats(1)) # 1 top-level scope
biases = CuArray{Float32}(undef, floats(2)) # 2 top-level scope

@inline inlined() = CuArray{Float32}(undef, floats(3)) # 3 inlined

function forward(; mib)
    input = CuArray{Float32}(undef, floats(mib)) # 4 forward
    return inlined()
end

function timed()
    @elapsed begin
        CuArray{Float32}(undef, floats(5)) # 5 timed
    end
end

function through_a_package(input)
    return Layers.dense(input) # 2 through_a_package
end

function in_a_task()
    return CuArray{Float32}(undef, floats(6)) # 6 in_a_task
end

forward(mib = 4)
timed()
through_a_package(biases)
fetch(Threads.@spawn in_a_task())
for mib in 7:7
    CuArray{Float32}(undef, floats(mib)) # 7 top-level scope
end

include_string(Main, "function cell()\n    CuArray{Float32}(undef, floats(8))\nend", "In[2]")
cell()
