"""The learners by their names on the command line, in order of preference. Each is imported only when it is needed."""

METHODS = {
    "fqi": "titra.learn.forests.fitted_q:FittedQ",
    "cloning": "titra.learn.learner:Cloning",
    "cql": "titra.learn.networks.deep_q:ConservativeQ",
    "bcq": "titra.learn.networks.deep_q:BatchConstrainedQ",
    "supervised-actor-critic": "titra.learn.networks.actor_critic:SupervisedActorCritic",
    "actor-critic": "titra.learn.networks.actor_critic:ActorCritic",
}
