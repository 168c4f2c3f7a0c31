// Eigen's matrices of fixed size, beside host code that uses its others.
#include <iostream>

#include <Eigen/Dense>

#include "probe.cuh"

void solve_on_the_host(const Eigen::MatrixXf& matrix) {
  std::cout << matrix.fullPivLu().solve(matrix.col(0));
}

struct Particle {
  char kind;
  Eigen::Vector4f place;
};

LAYOUT(Eigen::Vector3f)
LAYOUT(Eigen::Matrix4d)
LAYOUT(Particle)
VALUE(Eigen::Vector3f(x, 1, 2).dot(Eigen::Vector3f(3, x, 4)))
VALUE(Eigen::Vector3f(x, 1, 2).cross(Eigen::Vector3f(3, x, 4)).squaredNorm())
VALUE((Eigen::Map<Eigen::Matrix2d>(out + 1) * Eigen::Vector2d(x, n)).sum())
