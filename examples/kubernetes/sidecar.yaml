# robotgate as a sidecar. The Service routes traffic to it, and it proxies to the application over
# loopback. Set your images and your ingress controller's network, and create the token:
#
#   kubectl create secret generic robotgate --from-literal=admin-token="$(openssl rand -hex 32)"

apiVersion: v1
kind: ConfigMap
metadata:
  name: robotgate
data:
  robotgate.yaml: |
    listen: 0.0.0.0:8080
    threads: 2
    # The ingress controller's network. Without it, every client has the controller's address.
    trusted_proxies: [10.0.0.0/8]
    # For the probes and Prometheus. The Service does not expose it.
    admin:
      listen: 0.0.0.0:9090
      token: ${file:/run/secrets/robotgate/admin-token}
    limits: { drain: 20s }
    # Rate limits and bans are per replica, unless the replicas share a store.
    # store: redis://valkey:6379
    sites:
      - upstream: http://127.0.0.1:3000
        robots: robots.txt
        enforce: log
        on_violation:
          - { purposes: [ai-training], enforce: block }
  robots.txt: |
    User-agent: *
    Disallow: /private/
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
spec:
  replicas: 2
  selector:
    matchLabels: { app: site }
  template:
    metadata:
      labels: { app: site }
    spec:
      terminationGracePeriodSeconds: 45
      containers:
        - name: robotgate
          image: robotgate:0.2.0
          args: [serve, --config, /etc/robotgate/robotgate.yaml]
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          lifecycle:
            # Requests continue to arrive until the pod is removed from the Service's endpoints.
            preStop: { sleep: { seconds: 5 } }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            # Mount whole directories: a file mounted with subPath is never updated.
            - { name: config, mountPath: /etc/robotgate, readOnly: true }
            - { name: secrets, mountPath: /run/secrets/robotgate, readOnly: true }
            - { name: state, mountPath: /var/lib/robotgate }
        - name: application
          image: your-application
          readinessProbe:
            tcpSocket: { port: 3000 }
          lifecycle:
            # Must cover robotgate's preStop sleep plus `limits.drain`.
            preStop: { sleep: { seconds: 25 } }
      volumes:
        - { name: config, configMap: { name: robotgate } }
        # It outlives a container restart, but not the pod. A store keeps bans across pods.
        - { name: state, emptyDir: {} }
        - { name: secrets, secret: { secretName: robotgate } }
---
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  selector: { app: site }
  ports:
    - { name: http, port: 80, targetPort: http }
