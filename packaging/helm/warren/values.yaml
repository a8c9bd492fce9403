# The image that you have built from the Dockerfile, and pushed.
image: ""
# Replicated queues need three nodes to survive the loss of one.
replicas: 3
# A Secret of yours with the keys username, password and cookie.
secret: ""
# More lines of rabbitmq.conf.
config: ""
storage:
  size: 20Gi
  className: ""
resources:
  requests: {cpu: "1", memory: 1Gi}
  limits: {memory: 1Gi}
clusterDomain: cluster.local
