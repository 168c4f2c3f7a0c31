// The small kernel of the runtime cases, for kiln and its peers alike.
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
  if (const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < n) {
    y[i] += a * x[i];
  }
}
