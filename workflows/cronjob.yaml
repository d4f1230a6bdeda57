# kubectl apply -f cronjob.yaml. The image is docker/Dockerfile's, which holds nightly.sh.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bigtsne-nightly
spec:
  schedule: "30 2 * * *" # EDIT
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 5 # an evicted pod's successor resumes its run
      podFailurePolicy:
        rules:
          - action: FailJob # bad input stays bad
            onExitCodes: { containerName: bigtsne, operator: In, values: [2] }
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 30
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch }
          containers:
            - name: bigtsne
              image: bigtsne:0.1.0 # EDIT: where you pushed it
              command: [nightly.sh]
              env:
                - { name: INPUT, value: /data/atlas.zarr } # EDIT
                - { name: RUNS, value: /data/runs/atlas } # EDIT
                - { name: KEEP, value: "7" }
              resources: # EDIT: see `bigtsne plan`. The run keeps within these limits.
                limits: { cpu: "8", memory: 12Gi }
              securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
              volumeMounts:
                - { name: data, mountPath: /data }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: atlas } # EDIT
