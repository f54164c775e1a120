//! Server startup and graceful shutdown.

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::Context;
use sd_notify::NotifyState;
use tokio::{runtime::Runtime, task::JoinSet};
use tracing::{error, info, warn};

use super::{
    admin,
    connection::{ConnectionLimiter, ListenerContext, Service, accept_connections},
    fd_limits::FdLimits,
    listener::{Listener, ListenerKind, bind_listeners},
    proxy::Proxy,
    signals::Signals,
    tls::TlsAcceptor,
    worker::{Worker, build_runtime},
};
use crate::{
    domain::request::RequestHead,
    runtime::{
        config::Config,
        filter::{DecisionObserver, ListenerPorts, LocalResponse, RequestFilter},
        loader::Loader,
        reload::{self, ReloadHandle},
        runtime_config::RuntimeConfig,
    },
    services::acme::AcmeManager,
};

/// The admin listener has a separate limit, so that it responds while the public one is exhausted.
const MAX_ADMIN_CONNECTIONS: u32 = 64;

pub struct Server {
    /// Runs signal handling, health checks, ACME and the admin listener.
    runtime: Runtime,
    workers: Vec<Worker>,
    filter: Arc<RequestFilter>,
    reload_handle: ReloadHandle,
    /// `None` without a TLS listener or a state directory.
    acme_manager: Option<Arc<AcmeManager>>,
    signals: Signals,
    public_limiter: Arc<ConnectionLimiter>,
    admin_limiter: Arc<ConnectionLimiter>,
    accept_tasks: JoinSet<()>,
    addresses: Vec<SocketAddr>,
}

impl Server {
    /// Loads the files that `config` references, binds its listeners and starts serving.
    pub fn start(config: Config, observer: Option<DecisionObserver>) -> anyhow::Result<Self> {
        let config = Arc::new(config);
        let settings = &config.settings;
        let thread_count = match settings.threads {
            Some(count) => count.get().into(),
            None => std::thread::available_parallelism().map_or(1, usize::from),
        };
        let runtime = build_runtime()?;
        let runtime_guard = runtime.enter();
        let signals = Signals::install_handlers().context("cannot install signal handlers")?;

        let mut loader = Loader::new(&config);
        let runtime_config = loader.load(&config, None)?;
        let listeners = bind_listeners(&config)?;
        let fd_limits = FdLimits::raise_and_partition(settings.limits.connections);
        runtime.block_on(runtime_config.start_upstreams());
        let filter = RequestFilter::new(runtime_config, observer)?;
        let list_ports = |kind| {
            (listeners.iter().filter(|listener| listener.kind == kind))
                .map(|listener| Ok(listener.socket.local_addr()?.port()))
                .collect::<io::Result<Vec<_>>>()
        };
        let http_ports = list_ports(ListenerKind::Proxy)?;
        let tls_ports = list_ports(ListenerKind::Tls)?;
        filter.set_listener_ports(ListenerPorts::new(&http_ports, &tls_ports));
        let state_directory = config.resolve_state_directory().filter(|_| !tls_ports.is_empty());
        let acme_manager = state_directory.map(|directory| {
            let (registry, handle) = (filter.acme.clone(), runtime.handle().clone());
            Arc::new(AcmeManager::new(registry, handle, directory, !http_ports.is_empty()))
        });
        apply_acme_config(acme_manager.as_deref(), &filter.get_runtime_config());
        let (handle, reloaded_manager) = (runtime.handle().clone(), acme_manager.clone());
        let start_services = Box::new(move |reloaded: &RuntimeConfig| {
            handle.block_on(reloaded.start_upstreams());
            apply_acme_config(reloaded_manager.as_deref(), reloaded);
        });
        let reload_handle = reload::spawn_reloader(&filter, loader, start_services)?;

        let public_limiter = ConnectionLimiter::new(
            settings.limits,
            fd_limits.max_client_connections,
            filter.metrics.connections.clone(),
        );
        let admin_limiter =
            ConnectionLimiter::new(settings.limits, MAX_ADMIN_CONNECTIONS, Default::default());
        let workers = (0..thread_count).map(|_| Worker::spawn()).collect::<Result<Vec<_>, _>>()?;
        let draining = public_limiter.subscribe_to_drain();
        let proxies = Proxy::build_for_threads(&filter, &draining, thread_count, &fd_limits)?;
        let (mut accept_tasks, mut addresses) = (JoinSet::new(), Vec::new());
        for Listener { socket, kind } in listeners {
            let address = socket.local_addr()?;
            if kind == ListenerKind::Admin {
                // This listener is never drained, so that /readyz can report the drain.
                let (admin_filter, draining) = (filter.clone(), draining.clone());
                spawn_local_listener(&runtime, &filter, &admin_limiter, socket, move |request| {
                    admin::handle_request(&admin_filter, request, *draining.borrow())
                });
            } else {
                let tls_acceptor = (kind == ListenerKind::Tls)
                    .then(|| TlsAcceptor::new(filter.clone()))
                    .transpose()?;
                let contexts = workers.iter().zip(&proxies).map(|(worker, proxy)| {
                    let service = match kind {
                        ListenerKind::ForwardAuth(frontend) => Service::ForwardAuth(frontend),
                        _ => Service::Proxy(proxy.clone()),
                    };
                    let context = ListenerContext {
                        filter: filter.clone(),
                        limiter: public_limiter.clone(),
                        service,
                        tls_acceptor: tls_acceptor.clone(),
                    };
                    (worker.handle.clone(), Arc::new(context))
                });
                accept_tasks
                    .spawn_on(accept_connections(socket, contexts.collect()), &workers[0].handle);
            }
            info!("listening on {}://{address} ({kind})", kind.get_scheme());
            addresses.push(address);
        }
        info!("ready");
        notify_systemd(NotifyState::Ready);
        drop(runtime_guard);
        Ok(Self {
            runtime,
            workers,
            filter,
            reload_handle,
            acme_manager,
            signals,
            public_limiter,
            admin_limiter,
            accept_tasks,
            addresses,
        })
    }

    /// The address of each listener, plain HTTP first.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Adds a listener on `socket` that passes every request to `handler`, unfiltered.
    pub fn serve_handler(
        &self,
        socket: TcpListener,
        handler: fn(&RequestHead) -> LocalResponse,
    ) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        spawn_local_listener(&self.runtime, &self.filter, &self.admin_limiter, socket, handler);
        Ok(())
    }

    /// Serves until a shutdown signal arrives, then drains connections and flushes the sinks.
    pub fn run(mut self) {
        let reload = || {
            self.filter.reopen_files();
            self.reload_handle.request_reload();
            if let Some(manager) = &self.acme_manager {
                manager.retry_failed_orders();
            }
        };
        let limiter = &self.public_limiter;
        self.runtime.block_on(async {
            self.signals.wait_for_shutdown(reload).await;
            info!("shutting down; waiting for in-flight requests");
            notify_systemd(NotifyState::Stopping);
            let drained = async {
                limiter.start_drain();
                self.accept_tasks.join_all().await;
                limiter.wait_until_empty().await;
            };
            let drain_timeout = limiter.limits.drain.0;
            tokio::select! {
                () = drained => {}
                () = self.signals.wait_for_shutdown(reload) => warn!(
                    "received a second shutdown signal; aborting {} connections",
                    limiter.get_connection_count(),
                ),
                () = tokio::time::sleep(drain_timeout) => warn!(
                    "`limits.drain` ({drain_timeout:?}) expired; aborting {} connections",
                    limiter.get_connection_count(),
                ),
            }
        });
        // Aborting a request emits its event, so the workers stop before the sinks are flushed.
        drop(self.workers);
        self.runtime.shutdown_background();
        self.filter.shut_down();
    }
}

/// Serves `socket` with `handler` on `runtime` instead of on the worker threads.
fn spawn_local_listener(
    runtime: &Runtime,
    filter: &Arc<RequestFilter>,
    limiter: &Arc<ConnectionLimiter>,
    socket: TcpListener,
    handler: impl Fn(&RequestHead) -> LocalResponse + Send + Sync + 'static,
) {
    let context = ListenerContext {
        filter: filter.clone(),
        limiter: limiter.clone(),
        service: Service::Local(Box::new(handler)),
        tls_acceptor: None,
    };
    runtime.spawn(accept_connections(socket, vec![(runtime.handle().clone(), context.into())]));
}

fn notify_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        warn!("cannot notify the service manager: {error}");
    }
}

fn apply_acme_config(manager: Option<&AcmeManager>, runtime_config: &RuntimeConfig) {
    match (manager, &runtime_config.acme) {
        (Some(manager), config) => manager.apply_config(config.as_ref()),
        (None, Some(_)) => {
            error!("`tls.acme` needs a TLS listener and `state`; set both and restart")
        }
        (None, None) => {}
    }
}
