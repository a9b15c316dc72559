"Stands for a package that is built on CUDA.jl, as Flux is."
module Layers

dense(input) = similar(input) # the layer's output

end
