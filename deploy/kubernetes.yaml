# The service on Kubernetes. docs/deployment.md shows how to make the image and the two Secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spotmark
spec:
  replicas: 2
  selector:
    matchLabels: {app: spotmark}
  template:
    metadata:
      labels: {app: spotmark}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 100  # A request may take 90 seconds, and is finished first.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001  # A Secret's files belong to root, and are read through this group.
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: spotmark
          image: registry.example.com/spotmark:1
          args: [serve, --host, 0.0.0.0, --secrets, spotmark-service, --workers, "2"]
          ports:
            - {name: http, containerPort: 8000}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 6Gi}
          # Only readiness follows the assist, since a restart would not bring that back.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
          # Whole folders, since a file that is mounted with subPath never gets an update.
          volumeMounts:
            - {name: keys, mountPath: /srv/spotmark/spotmark-keys, readOnly: true}
            - {name: service, mountPath: /srv/spotmark/spotmark-service, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret: {secretName: spotmark-keys, defaultMode: 0440}
        - name: service
          secret: {secretName: spotmark-service, defaultMode: 0440}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: spotmark
spec:
  selector: {app: spotmark}
  ports:
    - {name: http, port: 8000, targetPort: http}
