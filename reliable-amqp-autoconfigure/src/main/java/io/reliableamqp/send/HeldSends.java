package io.reliableamqp.send;

import static java.util.Objects.requireNonNull;

import io.reliableamqp.PublishException;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.jspecify.annotations.Nullable;
import org.springframework.core.Ordered;
import org.springframework.transaction.ConfigurableTransactionManager;
import org.springframework.transaction.TransactionException;
import org.springframework.transaction.TransactionExecution;
import org.springframework.transaction.TransactionExecutionListener;
import org.springframework.transaction.TransactionStatus;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.ResourceTransactionManager;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/**
 * Internal. Holds a thread's sends until its read-write Spring transaction commits, or its transactional listener returns.
 *
 * <p>It hooks into the transaction manager. A synchronization registered at the send would miss sends made from other
 * hooks, and would run before JPA's flush.
 */
public final class HeldSends {

    private static final Store NO_STORE = (manager, sends) -> sends;

    @SuppressWarnings("ThreadLocalUsage") // One per application context, like its transaction managers.
    private final ThreadLocal<@Nullable Transaction> transaction = new ThreadLocal<>();

    @SuppressWarnings("ThreadLocalUsage")
    private final ThreadLocal<@Nullable List<PreparedSend>> listener = new ThreadLocal<>();

    private volatile Supplier<Store> store = () -> NO_STORE;

    private volatile BiConsumer<PreparedSend, PublishException> onFailureOfSend = PreparedSend::rethrow;

    /** Keeps messages in the transaction that is about to commit. */
    public interface Store {

        /** Returns the sends that it did not take. */
        List<PreparedSend> keep(Object transactionManager, List<PreparedSend> sends);

        /** A transaction in which it took some has ended. */
        default void released() {}
    }

    /** The store is asked for only when a transaction has sends, so it may be created late. */
    public void keepIn(Supplier<Store> store) {
        this.store = store;
    }

    /** Is given each send that fails at a commit. The transaction rolls back if it throws. */
    void onFailureOfSend(BiConsumer<PreparedSend, PublishException> action) {
        onFailureOfSend = action;
    }

    /** The manager of the transaction that holds this thread's sends, if any does. */
    public @Nullable Object holdingManager() {
        Transaction current = transaction.get();
        return current == null ? null : current.manager;
    }

    /** If this thread has a transaction and a send fails at its commit, the commit throws what the function returns. */
    void onFailureAtCommit(Function<PublishException, RuntimeException> translation) {
        Transaction current = transaction.get();
        if (current != null) {
            current.sendFailure = translation;
            current.onFailure = PreparedSend::rethrow;
        }
    }

    boolean isHolding() {
        return transaction.get() != null || listener.get() != null;
    }

    /** Returns false if nothing on this thread holds sends, and the caller must send it now. */
    boolean hold(PreparedSend send) {
        Transaction current = transaction.get();
        List<PreparedSend> ofListener = listener.get();
        List<PreparedSend> held = current != null ? current.sends : ofListener;
        return held != null && held.add(ofListener != null ? send.onTransactionalChannel() : send);
    }

    /** Runs a transactional listener's method, and commits its sends if it returns normally. */
    public <T extends @Nullable Object> T committingSendsOf(Callable<T> method) throws Exception {
        List<PreparedSend> held = new ArrayList<>();
        listener.set(held);
        T result;
        try {
            result = method.call();
        } finally {
            listener.remove();
        }
        PreparedSend.sendAll(held);
        return result;
    }

    public void attachTo(ConfigurableTransactionManager manager) {
        manager.addListener(new TransactionExecutionListener() {
            @Override
            public void afterBegin(TransactionExecution execution, @Nullable Throwable failure) {
                if (failure == null
                        && execution.isNewTransaction()
                        && !execution.isReadOnly()
                        && TransactionSynchronizationManager.isSynchronizationActive()) {
                    Transaction begun = new Transaction(manager, execution);
                    TransactionSynchronizationManager.registerSynchronization(begun);
                    transaction.set(begun);
                }
            }

            @Override
            public void beforeCommit(TransactionExecution execution) {
                Transaction current = transaction.get();
                if (current != null && current.execution.equals(execution) && !current.rollbackOnly) {
                    try {
                        current.commit();
                    } catch (PublishException e) {
                        throw current.sendFailure.apply(e);
                    } catch (TransactionException e) {
                        // Spring would take this type for the database's answer to the commit, and not roll back.
                        throw new IllegalStateException(
                                "The transaction and its sends are undone: " + e.getMessage(), e);
                    }
                }
            }
        });
    }

    /** The JDBC and JPA managers, for which a second rollback is harmless. */
    private static boolean isDatabaseManager(Object manager) {
        return manager instanceof AbstractPlatformTransactionManager
                && manager instanceof ResourceTransactionManager ofResource
                && (ofResource.getResourceFactory() instanceof DataSource
                        || ClassUtils.getAllInterfacesAsSet(ofResource.getResourceFactory()).stream()
                                .anyMatch(type -> type.getSimpleName().startsWith("EntityManagerFactory")));
    }

    private final class Transaction implements TransactionSynchronization {

        private final Object manager;
        private final TransactionExecution execution;
        private final List<PreparedSend> sends = new ArrayList<>();
        private final IdentityHashMap<Object, Integer> savepoints = new IdentityHashMap<>();
        private List<PreparedSend> passedToListener = List.of();
        private Function<PublishException, RuntimeException> sendFailure = failure -> failure;
        private BiConsumer<PreparedSend, PublishException> onFailure = onFailureOfSend;
        private boolean commitRequested;
        private boolean rollbackOnly;
        private boolean committing;
        private boolean stored;

        Transaction(Object manager, TransactionExecution execution) {
            this.manager = manager;
            this.execution = execution;
        }

        /** JPA's manager starts to commit a rollback-only transaction, and then fails by itself. */
        @Override
        public void beforeCommit(boolean readOnly) {
            commitRequested = true;
            rollbackOnly = execution.isRollbackOnly();
        }

        void commit() {
            // A constraint violation must come before the sends, and an entity callback may still add one.
            if (execution instanceof TransactionStatus status) {
                status.flush();
            }
            committing = true;
            transaction.remove();
            if (sends.isEmpty()) {
                return;
            }
            if (execution.isRollbackOnly()) {
                // Spring would commit the data anyway, and would not roll back for an UnexpectedRollbackException.
                throw new IllegalStateException(
                        "The transaction was marked rollback-only during its commit, so it and its sends are undone");
            }
            List<PreparedSend> rest = store.get().keep(manager, sends);
            stored = rest.size() < sends.size();
            List<PreparedSend> ofListener = listener.get();
            if (ofListener != null) {
                ofListener.addAll(rest);
                passedToListener = rest;
            } else {
                PreparedSend.sendAll(rest, onFailure);
            }
        }

        /** First, so that what other hooks send after a rollback is not held for a commit that never comes. */
        @Override
        public int getOrder() {
            return Ordered.HIGHEST_PRECEDENCE;
        }

        @Override
        public void afterCompletion(int status) {
            transaction.remove();
            boolean undone = status == STATUS_ROLLED_BACK;
            if (commitRequested && status != STATUS_COMMITTED) {
                undone |= rollBackIfStillOpen();
            }
            List<PreparedSend> ofListener = listener.get();
            if (undone && ofListener != null) {
                Set<PreparedSend> dropped = Collections.newSetFromMap(new IdentityHashMap<>());
                dropped.addAll(passedToListener);
                ofListener.removeIf(dropped::contains);
            }
            if (stored) {
                store.get().released();
            }
        }

        /**
         * When another commit hook throws a TransactionException, Spring ends the transaction with no rollback. The JDBC
         * manager then commits the data, without its sends, by restoring auto-commit, and the JPA manager leaks the
         * connection. The public rollback would clean up twice, so this calls the manager's own step.
         *
         * @return whether the rollback succeeded
         */
        private boolean rollBackIfStillOpen() {
            if (!isDatabaseManager(manager)) {
                return false;
            }
            Method doRollback = requireNonNull(ReflectionUtils.findMethod(
                    AbstractPlatformTransactionManager.class, "doRollback", DefaultTransactionStatus.class));
            ReflectionUtils.makeAccessible(doRollback);
            try {
                ReflectionUtils.invokeMethod(doRollback, manager, execution);
                return true;
            } catch (RuntimeException connectionLost) {
                // The caller gets the failure of the commit, which says more.
                return false;
            }
        }

        @Override
        public void suspend() {
            transaction.remove();
        }

        /** A hook may suspend it after the commit, and what that hook sends next must not be held. */
        @Override
        public void resume() {
            if (!committing) {
                transaction.set(this);
            }
        }

        @Override
        public void savepoint(Object savepoint) {
            savepoints.put(savepoint, sends.size());
        }

        @Override
        public void savepointRollback(Object savepoint) {
            int kept = Math.min(savepoints.getOrDefault(savepoint, sends.size()), sends.size());
            sends.subList(kept, sends.size()).clear();
        }
    }
}
