# Each pod is a gateway with its own Triton. It needs two secrets; see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chemscribe
spec:
  selector:
    matchLabels: {app: chemscribe}
  template:
    metadata:
      labels: {app: chemscribe}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      # Service links would set CHEMSCRIBE_PORT and others, which the gateway reads as settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
      containers:
        - name: chemscribe
          image: chemscribe:0.1.0
          args: [serve]
          env:
            - {name: CHEMSCRIBE_HOST, value: 0.0.0.0}
            - {name: CHEMSCRIBE_TRITON, value: local}
            - {name: CHEMSCRIBE_METRICS_PORT, value: "9464"}
            - {name: CHEMSCRIBE_TLS_CERT, value: /secrets/tls/tls.crt}
            - {name: CHEMSCRIBE_TLS_KEY, value: /secrets/tls/tls.key}
            - {name: CHEMSCRIBE_TOKEN_FILE, value: /secrets/tokens/tokens}
            # The default is one a core of the node, whatever the pod's limit.
            - name: CHEMSCRIBE_THREADS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          # The kubelet's gRPC probe cannot speak TLS, so these use the metrics port.
          startupProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 2
            failureThreshold: 1
          # The gateway restarts its own Triton. This steps in if that has not worked in 3 minutes.
          livenessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 18
          lifecycle:
            # Time for the Service to stop sending new connections before the drain starts.
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: tls
          secret: {secretName: chemscribe-tls}
        - name: tokens
          secret: {secretName: chemscribe-tokens}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
---
# Headless, so that a client with gRPC's round_robin policy spreads its calls over the pods.
apiVersion: v1
kind: Service
metadata:
  name: chemscribe
spec:
  clusterIP: None
  selector: {app: chemscribe}
  ports:
    - {name: grpc, port: 50051, appProtocol: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chemscribe
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: chemscribe}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    # Queue depth, through a custom-metrics adapter. 1,500 tokens are about five paragraphs.
    - type: Pods
      pods:
        metric: {name: chemscribe_admitted_tokens}
        target: {type: AverageValue, averageValue: "1500"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chemscribe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: chemscribe}
