# Gives rank 0's pod the name peertrain-0.peertrain.
apiVersion: v1
kind: Service
metadata:
  name: peertrain
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: peertrain
  ports:
    - name: coordinator
      port: 7070
