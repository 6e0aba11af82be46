# For KubeRay 1.6 or later, which creates the token and passes it to every pod.
# Set the image and the bucket, and create the service account `pipeline` with access to the bucket. Then:
#   kubectl apply -f rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pipeline-extract
spec:
  entrypoint: pipeline extract s3://BUCKET/quickdraw --store s3://BUCKET/store --device cuda
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # a second attempt resumes the first
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true # adds workers while tasks wait for a GPU, and removes idle ones
    autoscalerOptions:
      version: v2
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
        num-gpus: "0"
        disable-usage-stats: "true" # the image also prevents the requests that Ray makes despite this
      template:
        spec:
          serviceAccountName: pipeline
          restartPolicy: Never # version 2 of the autoscaler treats a pod as one Ray node
          containers:
            - name: ray-head
              image: stroke-pipeline
              resources:
                limits: {cpu: "4", memory: 32Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: pipeline
            restartPolicy: Never
            containers:
              - name: ray-worker
                image: stroke-pipeline
                resources:
                  limits: {cpu: "14", memory: 48Gi, nvidia.com/gpu: "1"}
