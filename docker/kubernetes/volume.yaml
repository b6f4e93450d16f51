# Holds config.cfg, train.spacy and dev.spacy, which every pod reads, and the output.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: peertrain-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
