"""
A stand-in for CUDA.jl, with its habits: a driver pool of its own that keeps all it takes, arrays that finalizers
free, and failed calls that are made again after a collection. The functions that gpumem knows have its names.
"""
module CUDA

export CuArray, CuStream, OutOfGPUMemoryError, @cuda, synchronize

const OUT_OF_MEMORY = 2

struct CuError <: Exception
    call::Symbol
    code::Cint
end

struct OutOfGPUMemoryError <: Exception
    bytes::Int
end

"The status of a driver call, during which another thread may collect."
macro driver(call)
    call.args[1] = Expr(:., "libcuda.so.1", QuoteNode(call.args[1]))
    return esc(VERSION >= v"1.12" ? :(@ccall gc_safe = true $call::Cint) : :(@ccall $call::Cint))
end

macro checked(call)
    return :(check($(QuoteNode(call.args[1])), $(esc(:(@driver $call)))))
end

check(call, status) = status == 0 ? nothing : throw(CuError(call, status))

const context, stream, pool = Ref(C_NULL), Ref(C_NULL), Ref(C_NULL)

limit_named(variable) = parse(Int, chopsuffix(get(ENV, variable, "0"), "MiB")) << 20

function start()
    @checked cuInit(0::Cuint)
    @checked cuDevicePrimaryCtxRetain(context::Ptr{Ptr{Cvoid}}, 0::Cint)
    @checked cuCtxSetCurrent(context[]::Ptr{Cvoid})
    @checked cuStreamCreate(stream::Ptr{Ptr{Cvoid}}, 0::Cuint)
    limit = limit_named("JULIA_CUDA_HARD_MEMORY_LIMIT")
    # CUmemPoolProps, for pinned memory on device 0.
    properties = UInt64[1, 1, 0, limit, 0, 0, 0, 0, 0, 0, 0]
    @checked cuMemPoolCreate(pool::Ptr{Ptr{Cvoid}}, properties::Ptr{UInt64})
    release_threshold = 4
    @checked cuMemPoolSetAttribute(pool[]::Ptr{Cvoid}, release_threshold::Cint, typemax(UInt64)::Ref{UInt64})
end

function activate()
    context[] == C_NULL && start()
    current = Ref(C_NULL)
    @driver cuCtxGetCurrent(current::Ptr{Ptr{Cvoid}})
    current[] == context[] || @checked cuCtxSetCurrent(context[]::Ptr{Cvoid})
end

synchronize() = @checked cuStreamSynchronize(stream[]::Ptr{Cvoid})

function reclaim()
    GC.gc(true)
    synchronize()
    @checked cuMemPoolTrimTo(pool[]::Ptr{Cvoid}, 0::Csize_t)
end

@inline function retry_reclaim(attempt)
    status = attempt()
    return status == OUT_OF_MEMORY ? retry_reclaim_slow(attempt) : status
end

@noinline function retry_reclaim_slow(attempt)
    for relief in (synchronize, () -> GC.gc(false), reclaim)
        relief()
        status = attempt()
        status == OUT_OF_MEMORY || return status
    end
    return Cint(OUT_OF_MEMORY)
end

const live = Threads.Atomic{Int}(0)

"Under pressure it collects early, but only what is young."
function maybe_collect()
    limit = limit_named("JULIA_CUDA_SOFT_MEMORY_LIMIT")
    0 < limit * 0.75 < live[] && GC.gc(false)
end

function pool_alloc(bytes)
    activate()
    maybe_collect()
    address = Ref(UInt64(0))
    status = retry_reclaim() do
        @driver cuMemAllocFromPoolAsync(address::Ptr{UInt64}, bytes::Csize_t, pool[]::Ptr{Cvoid}, stream[]::Ptr{Cvoid})
    end
    status == OUT_OF_MEMORY && throw(OutOfGPUMemoryError(bytes))
    check(:cuMemAllocFromPoolAsync, status)
    Threads.atomic_add!(live, bytes)
    return address[]
end

mutable struct CuArray{T}
    address::UInt64
    length::Int

    CuArray{T}(::UndefInitializer, length) where {T} =
        finalizer(unsafe_free!, new{T}(pool_alloc(length * sizeof(T)), length))
end

Base.similar(array::CuArray{T}) where {T} = CuArray{T}(undef, array.length)

# A finalizer must not throw.
function unsafe_free!(array::CuArray{T}) where {T}
    array.address == 0 && return
    activate()
    @driver cuMemFreeAsync(array.address::UInt64, stream[]::Ptr{Cvoid})
    Threads.atomic_sub!(live, array.length * sizeof(T))
    array.address = 0
    return
end

mutable struct CuStream
    handle::Ptr{Cvoid}

    function CuStream()
        handle = Ref(C_NULL)
        @checked cuStreamCreate(handle::Ptr{Ptr{Cvoid}}, 0::Cuint)
        return finalizer(made -> @driver(cuStreamDestroy_v2(made.handle::Ptr{Cvoid})), new(handle[]))
    end
end

"What a kernel gets in place of an array. It keeps nothing alive."
struct CuDeviceArray{T}
    address::UInt64
    bytes::Int
    dims::Tuple{Int}
    length::Int
end

cudaconvert(array::CuDeviceArray) = array
cudaconvert(array::CuArray{T}) where {T} =
    CuDeviceArray{T}(array.address, array.length * sizeof(T), (array.length,), array.length)

"Every kernel doubles the first element of its one array."
function cufunction(name)
    symbol = "_Z$(length(name))$(name)13CuDeviceArrayI7Float32Li1ELi1EE"
    # The stand-in driver takes a description in place of code. This one faults.
    haskey(ENV, "STANDIN") && return pointer(push!(kernels, UInt64[Base.unsafe_convert(Ptr{UInt8}, Symbol(symbol)), 0, 0, 700, 32])[end])
    code = """
        .version 7.0
        .target sm_75
        .address_size 64
        .visible .entry $symbol(.param .align 8 .b8 array[32]) {
            .reg .b64 %at;
            .reg .f32 %x;
            ld.param.u64 %at, [array];
            ld.global.f32 %x, [%at];
            add.f32 %x, %x, %x;
            st.global.f32 [%at], %x;
            ret;
        }"""
    loaded, kernel = Ref(C_NULL), Ref(C_NULL)
    @checked cuModuleLoadData(loaded::Ptr{Ptr{Cvoid}}, code::Cstring)
    @checked cuModuleGetFunction(kernel::Ptr{Ptr{Cvoid}}, loaded[]::Ptr{Cvoid}, symbol::Cstring)
    return kernel[]
end

const kernels = Vector{UInt64}[]

function launch(kernel, array)
    argument = Ref(cudaconvert(array))
    GC.@preserve array argument begin
        @checked cuLaunchKernel(kernel::Ptr{Cvoid}, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 0::Cuint,
            stream[]::Ptr{Cvoid}, pointer_from_objref(argument)::Ref{Ptr{Cvoid}}, C_NULL::Ptr{Cvoid})
    end
end

macro cuda(call)
    return :(launch(cufunction($(string(call.args[1]))), $(esc(call.args[2]))))
end

# So that these come from the package's image, as the real ones do.
precompile(CuArray{Float32}, (UndefInitializer, Int))
precompile(unsafe_free!, (CuArray{Float32},))

end
