# A pod written for VCI: both containers share 4 CPUs, 2 on each NUMA node, one thread a core.
apiVersion: v1
kind: Pod
metadata:
  namespace: media
  name: transcode
  annotations:
    vci.volcengine.com/pod-resource-spec: |
      {
        "resources": {"limits": {"cpu": "4"}},
        "cpuInfo": [
          {"resource": "cpu-quota", "limit": "2", "node": "0"},
          {"resource": "cpu-quota", "limit": "2", "node": "1"}
        ]
      }
    vci.volcengine.com/cpu-static-policy-options: full-pcpus-one-thread-only
spec:
  containers:
    - name: ffmpeg
      image: registry.example.com/media/ffmpeg:7.1
    - name: uploader
      image: registry.example.com/media/uploader:1.4
