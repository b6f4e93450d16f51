# One training job. In a copy of this folder:
#
#   peertrain-launch --workers 1 --gpus none --credentials job.credentials
#   kubectl apply -k .

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [service.yaml, volume.yaml, job.yaml]
images:
  # Add newName, with where you have pushed it.
  - name: peertrain
    newTag: cuda
# Made of your own file, since a secret that came with the project would be everybody's.
secretGenerator:
  - name: peertrain-credentials
    files: [job.credentials]
