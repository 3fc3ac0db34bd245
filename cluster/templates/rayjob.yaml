# One study on a cluster of its own, which ends with it. Needs KubeRay 1.6 or newer.
# Replace each CHANGE-ME, then:
#
#   kubectl apply -f rayjob.yaml
#
# The service account `insulab` must exist and give access to the bucket (on EKS, through Pod
# Identity or IRSA), so that no key is written here.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: insulab
spec:
  entrypoint: >-
    insulab run s3://CHANGE-ME/study.yaml --address auto
    storage=s3://CHANGE-ME/runs data.path=s3://CHANGE-ME/photos resources.workers=4
  runtimeEnvYAML: |
    env_vars:  # so that `insulab stop` is heard, and the last results are stored
      RAY_JOB_STOP_SIGNAL: SIGINT
      RAY_JOB_STOP_WAIT_TIME_S: "60"
  backoffLimit: 0  # a retry would undo `insulab stop`; applying this again resumes the run
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"  # as in the image
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # the driver runs here, and no trial competes with it
      template:
        spec:
          serviceAccountName: insulab
          containers:
            - name: head
              image: &image CHANGE-ME/insulab:latest  # built from the Dockerfile beside this file
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: insulab
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env:
                  - {name: INSULAB_CACHE, value: /cache}
                  - {name: INSULAB_CACHE_GB, value: "50"}
                volumeMounts:
                  - {name: cache, mountPath: /cache}
                resources:
                  requests: {cpu: "7", memory: 26Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "7", memory: 26Gi, nvidia.com/gpu: "1"}
            volumes:
              - name: cache
                emptyDir: {sizeLimit: 60Gi}
