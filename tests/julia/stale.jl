# A kernel is given a raw view of an array that the garbage collector has since taken.
using CUDA

@noinline function prepare()
    weights = CuArray{Float32}(undef, 64 << 18) # allocated
    return CUDA.cudaconvert(weights)
end

function main()
    view = prepare()
    CUDA.reclaim() # freed
    @cuda scale(view) # used
    try
        synchronize() # swallowed
    catch
    end
    return CuArray{Float32}(undef, 128 << 18) # surfaces
end

main()
