// Fits a linear classifier on any number of ranks: mpirun -np 2 data_parallel CHECKPOINT

#include <cstdio>
#include <filesystem>
#include <tenon/mpi.hpp>
#include <tenon/tenon.hpp>

using tenon::NDArray;

int main(int argc, char** argv) try {
  if (argc != 2) throw tenon::InvalidArgument("give the path of a checkpoint");
  const std::string path = argv[1];
  const NDArray samples = tenon::randn({1000, 20}, /*seed=*/1);
  const NDArray classes = argmax(slice(samples, 1, 0, 4), {.axes = {1}});

  const tenon::mpi::Group group;
  const tenon::NamedArrays weights{{"w", tenon::zeros({4, 20})}, {"b", tenon::zeros({4})}};
  tenon::AdamW optimizer(weights, /*learning_rate=*/0.05);
  tenon::mpi::DataParallel parallel(group, weights);  // all ranks now have rank 0's weights
  const tenon::TrainingState state{weights, {&optimizer}};
  if (group.any(std::filesystem::exists(path))) group.load_checkpoint(path, state);

  while (optimizer.steps() < 100) {
    const NDArray batch = tenon::randint({64}, 0, 1000, /*seed=*/optimizer.steps());
    const NDArray own = group.shard(batch);
    const NDArray logits = linear(gather(samples, own), weights["w"], weights["b"]);
    const NDArray loss = cross_entropy(logits, gather(classes, own));
    optimizer.step(parallel.grad(loss, own.size()));
    if (optimizer.steps() % 20 == 0) group.save_checkpoint(path, state);
  }

  const NDArray guesses = argmax(linear(samples, weights["w"], weights["b"]), {.axes = {1}});
  const int right = sum(equal(guesses, classes)).item<int>();
  if (group.rank() == 0) std::printf("%d of 1000 right, on %d ranks\n", right, group.size());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "data_parallel: %s\n", error.what());
  return 1;
}
