# Moves AWS fleets to a new image, one fleet at a time. An AMI belongs to one region and
# one architecture, so the labels must select only fleets that can boot it.
name: image-rollout
targets:
  provider: aws
  labels: {tier: ci}
batchSize: 1
operations:
  - name: new-image
    description: Prove the image with a canary
    setVariables:
      aws.ami: ami-0123456789abcdef0
  - name: fresh-spares
    description: Replace the idle runners of the old image
    deploy: true
