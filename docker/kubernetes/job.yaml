apiVersion: batch/v1
kind: Job
metadata:
  name: peertrain
spec:
  completionMode: Indexed
  # These two and PEERTRAIN_WORKERS are the number of workers.
  completions: 3
  parallelism: 3
  # The loss of rank 0 ends every pod, so it counts as often as there are workers.
  backoffLimit: 12
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # Bad input, which another try would meet again.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  # A pod that was replaced too late to join has nothing left to do.
  successPolicy:
    rules: [{succeededIndexes: "0"}]
  template:
    spec:
      subdomain: peertrain
      restartPolicy: Never
      # The job saves before it stops.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # A Secret's files belong to root and to this group.
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: peertrain
          args:
            - peertrain
            - train
            - /data/config.cfg
            - --paths.train=/data/train.spacy
            - --paths.dev=/data/dev.spacy
            - --output=/data/out
            - --batches-per-update=3
            - --resume
          env:
            # Rank 0 runs the coordinator.
            - {name: PEERTRAIN_SERVE, value: "1"}
            - {name: PEERTRAIN_COORDINATOR, value: "peertrain-0.peertrain:7070"}
            - {name: PEERTRAIN_WORKERS, value: "3"}
            - name: PEERTRAIN_RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # A pod sees only its own GPU.
            - {name: PEERTRAIN_LOCAL_WORKERS, value: "1"}
            - {name: PEERTRAIN_LOCAL_RANK, value: "0"}
            - {name: PEERTRAIN_THREADS, value: "1"}
            - {name: PEERTRAIN_CREDENTIALS, value: /secrets/job.credentials}
            # Another pod may have to wait for its node, and to pull the image.
            - {name: PEERTRAIN_JOIN_TIMEOUT, value: "900"}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: credentials, mountPath: /secrets, readOnly: true}
            # Where large snapshots lie.
            - {name: scratch, mountPath: /var/tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: peertrain-data}
        - name: credentials
          # The default, 0644, is refused, since every user could read it.
          secret: {secretName: peertrain-credentials, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
