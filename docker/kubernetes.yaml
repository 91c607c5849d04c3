# The pipeline as six Jobs. Kubernetes does not order Jobs, so apply each when the one before is complete:
#
#     for step in resize resized dedupe split shard publish; do
#         kubectl apply --filename kubernetes.yaml --selector step=$step &&
#             kubectl wait --for=condition=complete --timeout=24h job/prep-$step || break
#     done
#
# Set the image and the two claims: `source` is only read, and `data` must be ReadWriteMany. A --commit-only
# container needs the same options as the tasks that it commits. The CPU limit sets the number of workers.
# An eviction does not count as a failure, and wrong usage (exit status 2) is not retried.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-resize
  labels: {app: shardprep, step: resize}
spec:
  completionMode: Indexed
  completions: 8 # Also the N of --task, below.
  parallelism: 8
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: resize
          image: shardprep:0.3.0
          args: [resize, /source, /data/work, --size, "256", --task, "$(JOB_COMPLETION_INDEX)/8"]
          resources:
            limits: {cpu: "8", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: source, mountPath: /source, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: source, persistentVolumeClaim: {claimName: source, readOnly: true}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-resized
  labels: {app: shardprep, step: resized}
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: commit-resize
          image: shardprep:0.3.0
          args: [resize, /source, /data/work, --size, "256", --commit-only]
          resources:
            limits: {cpu: "16", memory: 32Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: source, mountPath: /source, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: source, persistentVolumeClaim: {claimName: source, readOnly: true}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-dedupe
  labels: {app: shardprep, step: dedupe}
spec:
  completionMode: Indexed
  completions: 4 # Also the N of --task, below.
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dedupe
          image: shardprep:0.3.0
          args: [dedupe, /data/work, --task, "$(JOB_COMPLETION_INDEX)/4"]
          resources:
            limits: {cpu: "16", memory: 32Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: source, mountPath: /source, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: source, persistentVolumeClaim: {claimName: source, readOnly: true}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-split
  labels: {app: shardprep, step: split}
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: commit-dedupe
          image: &image shardprep:0.3.0
          args: [dedupe, /data/work, --commit-only]
          resources: &resources
            limits: {cpu: "16", memory: 32Gi}
          securityContext: &security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: source, mountPath: /source, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: split
          image: *image
          args: [split, /data/work]
          resources: *resources
          securityContext: *security
          volumeMounts: *mounts
      volumes:
        - {name: source, persistentVolumeClaim: {claimName: source, readOnly: true}}
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-shard
  labels: {app: shardprep, step: shard}
spec:
  completionMode: Indexed
  completions: 4 # Also the N of --task, below.
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: shard
          image: shardprep:0.3.0
          args: [shard, /data/work, /data/out, --task, "$(JOB_COMPLETION_INDEX)/4"]
          resources:
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prep-publish
  labels: {app: shardprep, step: publish}
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      - {action: FailJob, onExitCodes: {operator: In, values: [2]}}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: commit-shard
          image: &image shardprep:0.3.0
          args: [shard, /data/work, /data/out, --commit-only]
          resources: &resources
            limits: {cpu: "4", memory: 8Gi}
          securityContext: &security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      containers:
        - name: verify
          image: *image
          args: [verify, /data/out]
          resources: *resources
          securityContext: *security
          volumeMounts: *mounts
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: data}}
        - {name: tmp, emptyDir: {}}
