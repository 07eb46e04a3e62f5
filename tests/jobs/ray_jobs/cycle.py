"""The learner asks the sampler, which asks the learner. A third actor is idle."""

import cluster
import ray


@ray.remote(num_cpus=1)
class Learner:
    def step(self, sampler, itself):
        return ray.get(sampler.sample.remote(itself))

    def weights(self):
        return 1


@ray.remote(num_cpus=1)
class Sampler:
    def sample(self, learner):
        cluster.ready()
        return ray.get(learner.weights.remote())  # BUG


@ray.remote(num_cpus=0)
class Logger:
    def write(self):
        pass


cluster.start()
learner, sampler = Learner.options(**cluster.on_node("w0")).remote(), Sampler.options(**cluster.on_node("w1")).remote()
logger = Logger.remote()
ray.get(logger.write.remote())
ray.get(learner.step.remote(sampler, learner))
