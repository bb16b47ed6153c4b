# For KubeRay 1.5.1 or later. IMAGE must have dacmva installed, and the claim must be ReadWriteMany,
# with the cohort on it. A retry runs the same command, which resumes the study.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dacmva
spec:
  entrypoint: dacmva run --data /shared/cohort --out /shared/study --method all --mp 90
  shutdownAfterJobFinishes: true
  backoffLimit: 3
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # leave the head to the driver
        disable-usage-stats: "true"
      template:
        spec:
          containers:
            - name: head
              image: IMAGE
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: dacmva}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: IMAGE
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: shared, mountPath: /shared}
            volumes:
              - name: shared
                persistentVolumeClaim: {claimName: dacmva}
