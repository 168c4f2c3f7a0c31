__global__ void one(float* x) {
  *x = 1;
}
