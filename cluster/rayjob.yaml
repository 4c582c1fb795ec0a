# A search on eight GPUs under Kubernetes, with KubeRay 1.7 or later. It has never run on Kubernetes.
# Build cluster/Dockerfile, put its name for REGISTRY/polynas below, and then:
#
#   kubectl apply --filename cluster/rayjob.yaml
#   kubectl logs --follow job/polynas
#
# The run folder and MLflow's database are on the volume, which outlives the job. A retry, or the
# same job applied again, continues the search from there.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: polynas-results
spec:
  accessModes: [ReadWriteOnce]  # only the head has it, and the workers reach it through Ray
  resources:
    requests: {storage: 100Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: polynas
spec:
  entrypoint: polynas run --space /spaces/rpoly.yaml --gpus 8
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"}  # it trains nothing
      template:
        spec:
          securityContext: {fsGroup: 1000}  # so that the image's user may write to the volume
          containers:
            - name: head
              image: &image REGISTRY/polynas
              workingDir: /results
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: polynas-results}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "4"}
