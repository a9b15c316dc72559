# usage: steps.jl JOB STEPS. Every array has 64 MiB.
using CUDA, Layers

const history = []

batch() = CuArray{Float32}(undef, 64 << 18) # the batch

function garbage(step)
    output = Layers.dense(batch()) # dropped
    return
end

function collected_leak(step)
    leak(step)
    GC.gc()
end

function window(step)
    push!(history, batch())
    length(history) > 4 && popfirst!(history)
    batch()
end

function snapshots(step)
    output = CuArray{Float32}(undef, 64 << 18) # saved at times
    step % 3 == 0 && push!(history, output)
    GC.gc()
end

function tidy(step)
    input = batch()
    output = Layers.dense(input)
    CUDA.unsafe_free!(input)
    CUDA.unsafe_free!(output)
end

function killed(step)
    tidy(step)
    CuStream()
    step == 40 && @ccall raise(9::Cint)::Cint
end

function leak(step)
    output = Layers.dense(batch()) # kept
    push!(history, output)
end

function skip(step)
    try
        input = batch()
        output = CuArray{Float32}(undef, (step % 5 == 0 ? 1000 : 64) << 18) # too large at times
        foreach(CUDA.unsafe_free!, (input, output))
    catch error
        error isa OutOfGPUMemoryError || rethrow()
    end
end

function too_much(step)
    push!(history, CuArray{Float32}(undef, 400 << 18))
    push!(history, CuArray{Float32}(undef, 900 << 18)) # does not fit
end

function train(job, steps)
    for step in 1:steps
        job(step)
    end
end

train(getfield(Main, Symbol(ARGS[1])), parse(Int, ARGS[2]))
