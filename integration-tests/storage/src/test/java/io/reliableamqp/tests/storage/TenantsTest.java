package io.reliableamqp.tests.storage;

import static io.reliableamqp.tests.storage.Site.texts;
import static io.reliableamqp.tests.support.Conditions.eventually;
import static io.reliableamqp.tests.support.Conditions.steadily;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.zaxxer.hikari.HikariDataSource;
import io.reliableamqp.ListenerInterceptor;
import io.reliableamqp.ReliableListener;
import io.reliableamqp.RetryLaterException;
import io.reliableamqp.SendInterceptor;
import io.reliableamqp.tests.support.Wire;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;
import javax.sql.DataSource;
import org.hibernate.context.spi.CurrentTenantIdentifierResolver;
import org.hibernate.engine.jdbc.connections.spi.AbstractDataSourceBasedMultiTenantConnectionProviderImpl;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.beans.factory.config.BeanPostProcessor;
import org.springframework.context.annotation.Bean;
import org.springframework.jdbc.datasource.AbstractDataSource;
import org.springframework.jdbc.datasource.DelegatingDataSource;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.jdbc.datasource.LazyConnectionDataSourceProxy;
import org.springframework.jdbc.datasource.lookup.AbstractRoutingDataSource;
import org.springframework.orm.jpa.AbstractEntityManagerFactoryBean;
import org.springframework.transaction.PlatformTransactionManager;
import org.springframework.transaction.support.TransactionSynchronizationManager;
import org.springframework.transaction.support.TransactionTemplate;

/** A DataSource that leads to more than one database or schema. */
class TenantsTest {

    private static final ThreadLocal<String> TENANT = new InheritableThreadLocal<>();

    @AfterEach
    void clearTenant() {
        TENANT.remove();
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void aSendInAnotherTenantsDatabaseIsRefusedAndRolledBack(Engine engine) throws Exception {
        try (Site home = new Site(Stack.jdbcOn(engine));
                Site tenant = new Site(Stack.jdbcOn(engine))) {
            tenant.shop().context.close();
            Shop shop = home.start(List.of(router(home, tenant, TENANT::get)), Site.OUTBOX)
                    .bean(Shop.class);
            shop.outbox().stop();
            shop.order("at home");

            TENANT.set("other");
            assertThatThrownBy(() -> shop.order("stranded")).hasMessageContaining("no relay");

            assertThat(tenant.count("entry") + tenant.count("reliable_outbox")).isZero();
            assertThat(shop.outbox().backlog().rows()).isOne();
            shop.outbox().start();
            assertThat(texts(home.arrivals())).containsExactly("at home");
        }
    }

    @Test
    void aDataSourceThatRoutesByItselfIsCaughtToo() throws Exception {
        try (Site home = new Site(Stack.H2_JDBC);
                Site tenant = new Site(Stack.H2_JDBC)) {
            tenant.shop().context.close();
            DataSource source = new DelegatingDataSource(source(home)) {
                @Override
                public Connection getConnection() throws SQLException {
                    return source(TENANT.get() == null ? home : tenant).getConnection();
                }
            };
            Shop shop = home.start(List.of(source), Site.OUTBOX).bean(Shop.class);

            TENANT.set("other");

            assertThatThrownBy(() -> shop.order("stranded")).hasMessageContaining("no relay");
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void withASchemaForEachTenantTheRowGoesToTheRelaysTable(Engine engine) throws Exception {
        try (Site site = new Site(Stack.jdbcOn(engine))) {
            String schema = site.queue + "_tenant";
            site.sql.execute("create schema " + schema);
            DataSource source = new DelegatingDataSource(source(site)) {
                @Override
                public Connection getConnection() throws SQLException {
                    Connection connection = super.getConnection();
                    if (TENANT.get() != null && engine == Engine.MARIADB) {
                        connection.setCatalog(schema);
                    } else if (TENANT.get() != null) {
                        connection.setSchema(engine == Engine.H2 ? schema.toUpperCase(Locale.ROOT) : schema);
                    }
                    return connection;
                }
            };
            Shop shop = site.start(List.of(source), Site.OUTBOX).bean(Shop.class);
            site.sql.execute("create table " + schema + ".reliable_outbox as select * from reliable_outbox");

            TENANT.set("other");
            shop.commit(() -> shop.send("sent"));

            assertThat(texts(site.arrivals())).containsExactly("sent");
        }
    }

    @ParameterizedTest
    @EnumSource(Engine.class)
    void anIdempotentListenerIsRefusedWhereItsTransactionWouldBeginBeforeTheTenantIsKnown(Engine engine)
            throws Exception {
        try (Site home = new Site(Stack.jdbcOn(engine));
                Site tenant = new Site(Stack.jdbcOn(engine))) {
            DataSource source = new LazyConnectionDataSourceProxy(router(home, tenant, TENANT::get));

            assertThatThrownBy(() -> home.start(List.of(source, TablesTest.Pinned.class)))
                    .hasMessageContaining("before the method can choose a tenant");
        }
    }

    /** Admits to wrapping nothing. */
    static class OwnDataSource extends AbstractDataSource {
        private final DataSource byDefault;
        private final Map<String, DataSource> others;

        OwnDataSource(DataSource byDefault, Map<String, DataSource> others) {
            this.byDefault = byDefault;
            this.others = others;
        }

        @Override
        public Connection getConnection() throws SQLException {
            return others.getOrDefault(String.valueOf(TENANT.get()), byDefault).getConnection();
        }

        @Override
        public Connection getConnection(String user, String password) throws SQLException {
            return getConnection();
        }
    }

    @Test
    void anIdempotentListenerIsRefusedWhereTheApplicationsOwnDataSourceHidesTheTenants() throws Exception {
        try (Site home = new Site(Stack.H2_JDBC);
                Site tenant = new Site(Stack.H2_JDBC)) {
            for (DataSource source : List.of(
                    new OwnDataSource(router(home, tenant, TENANT::get), Map.of()),
                    new LazyConnectionDataSourceProxy(
                            new OwnDataSource(source(home), Map.of("other", source(tenant)))))) {
                assertThatThrownBy(() -> home.start(List.of(source, TablesTest.Pinned.class)))
                        .hasMessageContaining("before the method can choose a tenant");
            }
        }
    }

    @Test
    void theApplicationMayVouchForItsOwnDataSource() throws Exception {
        try (Site primary = new Site(Stack.H2_JDBC);
                Site replica = new Site(Stack.H2_JDBC)) {
            DataSource router = router(
                    primary,
                    replica,
                    () -> TransactionSynchronizationManager.isCurrentTransactionReadOnly() ? "other" : null);
            primary.start(
                    List.of(new OwnDataSource(router, Map.of("batch", source(primary))), TablesTest.Pinned.class),
                    "reliable-amqp.jdbc.single-tenant=true");

            primary.wire.sendAll(primary.queue + ".in", List.of("handled"));

            eventually(() -> assertThat(primary.entries("handled")).isOne());
        }
    }

    @Test
    void anIdempotentListenerIsRefusedWhereTenantsMayComeLaterOrBeChosenBySchema() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            DataSource bySchema = new DelegatingDataSource(source(site)) {
                @Override
                public Connection getConnection() throws SQLException {
                    Connection connection = super.getConnection();
                    if (TENANT.get() != null) {
                        connection.setSchema(TENANT.get());
                    }
                    return connection;
                }
            };
            for (DataSource source : List.of(
                    new OwnDataSource(source(site), new HashMap<>()),
                    bySchema,
                    advised(source(site)),
                    router(bySchema, source(site), () -> null))) {
                assertThatThrownBy(() -> site.start(List.of(source, TablesTest.Pinned.class)))
                        .hasMessageContaining("before the method can choose a tenant")
                        .hasStackTraceContaining("reliable-amqp.jdbc.single-tenant");
            }
        }
    }

    private static DataSource advised(DataSource target) {
        ProxyFactory proxy = new ProxyFactory(target);
        proxy.setProxyTargetClass(true);
        return (DataSource) proxy.getProxy();
    }

    static class ProxiedManager {
        @Bean
        static BeanPostProcessor advising() {
            return new BeanPostProcessor() {
                @Override
                public Object postProcessAfterInitialization(Object bean, String name) {
                    if (!(bean instanceof PlatformTransactionManager)) {
                        return bean;
                    }
                    return new ProxyFactory(bean).getProxy();
                }
            };
        }
    }

    @Test
    void aProxiedTransactionManagerNeedsTheApplicationsWordForTheInboxAndServesTheOutbox() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            List<Object> parts = List.of(ProxiedManager.class, TablesTest.Pinned.class);
            assertThatThrownBy(() -> site.start(parts)).hasStackTraceContaining("reliable-amqp.jdbc.single-tenant");

            Shop shop = site.start(parts, Site.OUTBOX, "reliable-amqp.jdbc.single-tenant=true")
                    .bean(Shop.class);
            shop.outbox().stop();
            shop.order("kept");
            site.wire.sendAll(site.queue + ".in", List.of("handled"));

            assertThat(site.count("reliable_outbox")).isOne();
            eventually(() -> assertThat(site.entries("handled")).isOne());
        }
    }

    record Onboarding(Shop shop, DataSource source, Engine.Place other) {
        @ReliableListener(queue = "${q}.in", idempotent = true, maxAttempts = 1)
        void on(String text) {
            var router = (AbstractRoutingDataSource) source;
            router.setTargetDataSources(
                    Map.of("other", new DriverManagerDataSource(other.url(), other.user(), other.password())));
            router.initialize();
            TENANT.set("other");
            try {
                shop.save(text);
            } finally {
                TENANT.remove();
            }
        }
    }

    @Test
    void aTenantThatTheMethodItselfAddsDoesNotGetTheDefaultDatabase() throws Exception {
        try (Site home = new Site(Stack.H2_JDBC);
                Site tenant = new Site(Stack.H2_JDBC)) {
            home.start(List.of(router(home, home, TENANT::get), tenant.place, Onboarding.class));

            home.wire.sendAll(home.queue + ".in", List.of("the tenant's"));

            eventually(() -> assertThat(home.wire.depth(home.queue + ".in.dlq") + home.count("entry"))
                    .isOne());
            assertThat(home.count("entry")).isZero();
        }
    }

    @Test
    void aTenantResolverThatIsNoBeanIsSeenToo() throws Exception {
        try (Site site = new Site(Stack.H2_JPA)) {
            assertThatThrownBy(() -> site.start(List.of(new AddsResolver(), TablesTest.Pinned.class)))
                    .hasMessageContaining("before the method can choose a tenant");
        }
    }

    static class AddsResolver implements BeanPostProcessor {
        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
            if (bean instanceof AbstractEntityManagerFactoryBean jpa) {
                jpa.getJpaPropertyMap().put("hibernate.tenant_identifier_resolver", new Resolver());
            }
            return bean;
        }
    }

    public static class Resolver implements CurrentTenantIdentifierResolver<String> {
        @Override
        public String resolveCurrentTenantIdentifier() {
            return String.valueOf(TENANT.get());
        }

        @Override
        public boolean validateExistingCurrentSessions() {
            return false;
        }
    }

    @Test
    void anIdempotentListenerIsRefusedUnderHibernatesMultiTenancy() throws Exception {
        try (Site site = new Site(Stack.H2_JPA)) {
            String resolver = "spring.jpa.properties.hibernate.tenant_identifier_resolver=" + Resolver.class.getName();

            assertThatThrownBy(() -> site.start(List.of(TablesTest.Pinned.class), resolver))
                    .hasMessageContaining("before the method can choose a tenant");
        }
    }

    private static final String FROM_INTERCEPTOR = "reliable-amqp.jdbc.tenant-from-interceptor=true";

    private static final ListenerInterceptor CHOOSES_TENANT = call -> {
        TENANT.set(call.messages().get(0).getMessageProperties().getAppId());
        try {
            call.proceed();
        } finally {
            TENANT.remove();
        }
    };

    private static void send(Site site, String tenant, String id) {
        site.wire.send("", site.queue + ".in", Wire.withId(id).appId(tenant).contentType("text/plain"), id);
    }

    @ParameterizedTest
    @EnumSource(names = {"H2_JDBC", "POSTGRESQL_JPA", "MARIADB_JDBC"})
    @Tag("slow")
    void withAnInterceptorEachTenantsDatabaseGetsItsOwnInboxAndHasItPurged(Stack stack) throws Exception {
        try (Site home = new Site(stack);
                Site tenant = new Site(stack)) {
            home.start(
                    List.of(router(home, tenant, TENANT::get), CHOOSES_TENANT, TablesTest.Pinned.class),
                    FROM_INTERCEPTOR,
                    "reliable-amqp.jdbc.initialize-schema=always",
                    "reliable-amqp.listener.max-attempts=1");

            send(home, "other", "a");
            send(home, "other", "a");
            send(home, null, "a");

            eventually(() -> assertThat(home.entries("a")).isOne());
            assertThat(tenant.entries("a")).isOne();
            assertThat(tenant.count("reliable_inbox")).isOne();
            assertThat(home.count("reliable_inbox")).isOne();

            tenant.sql.update("update reliable_inbox set recorded_at = 1");
            eventually(() -> {
                Wire.ids(10).forEach(id -> send(home, "other", id));
                assertThat(tenant.count("reliable_inbox where recorded_at = 1")).isZero();
            });
            eventually(() -> assertThat(tenant.count("reliable_inbox")).isEqualTo(10));
            assertThat(home.wire.depth(home.queue + ".in.dlq")).isZero();
        }
    }

    static class Connections extends AbstractDataSourceBasedMultiTenantConnectionProviderImpl<String>
            implements BeanPostProcessor {
        private final transient DataSource home;
        private final transient DataSource other;

        Connections(DataSource home, DataSource other) {
            this.home = home;
            this.other = other;
        }

        @Override
        public Object postProcessBeforeInitialization(Object bean, String name) {
            if (bean instanceof AbstractEntityManagerFactoryBean jpa) {
                jpa.getJpaPropertyMap().put("hibernate.multi_tenant_connection_provider", this);
            }
            return bean;
        }

        @Override
        protected DataSource selectAnyDataSource() {
            return home;
        }

        @Override
        protected DataSource selectDataSource(String tenant) {
            return tenant.equals("other") ? other : home;
        }
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void hibernatesTenantsHaveAnInboxEachAlsoInOneTable(boolean ownDatabase) throws Exception {
        try (Site home = new Site(Stack.H2_JPA);
                Site tenant = new Site(Stack.H2_JPA)) {
            List<Object> parts = new ArrayList<>(List.of(new AddsResolver(), CHOOSES_TENANT, TablesTest.Pinned.class));
            if (ownDatabase) {
                parts.add(new Connections(source(home), source(tenant)));
            }
            home.start(parts, FROM_INTERCEPTOR, "reliable-amqp.listener.concurrency=1");

            send(home, "other", "a");
            send(home, "other", "a");
            send(home, "first", "a");
            send(home, "first", "last");

            eventually(() -> assertThat(home.entries("last")).isOne());
            assertThat(home.entries("a")).isEqualTo(ownDatabase ? 1 : 2);
            assertThat(tenant.entries("a")).isEqualTo(ownDatabase ? 1 : 0);
            assertThat(home.count("reliable_inbox")).isEqualTo(ownDatabase ? 2 : 3);
        }
    }

    @Test
    void aTenantWithoutTheTableIsToldWhatToRunAndTheSettingNeedsAnInterceptor() throws Exception {
        try (Site home = new Site(Stack.H2_JDBC);
                Site tenant = new Site(Stack.H2_JDBC)) {
            home.start(List.of(TablesTest.Pinned.class)).close();
            DataSource source = router(home, tenant, TENANT::get);
            assertThatThrownBy(() -> home.start(List.of(source, TablesTest.Pinned.class), FROM_INTERCEPTOR))
                    .hasMessageContaining("there is no ListenerInterceptor");
            home.start(
                    List.of(source, CHOOSES_TENANT, TablesTest.Pinned.class),
                    FROM_INTERCEPTOR,
                    "reliable-amqp.jdbc.initialize-schema=never",
                    "reliable-amqp.listener.max-attempts=1");

            send(home, "other", "a");

            assertThat(Wire.header(home.wire.take(home.queue + ".in.dlq"), "reliable-error"))
                    .contains("create table reliable_inbox");
            assertThat(home.entries("a") + tenant.entries("a")).isZero();
        }
    }

    static class InOneTransaction {
        @Bean
        ListenerInterceptor transaction(TransactionTemplate transactions) {
            return call -> transactions.executeWithoutResult(status -> {
                try {
                    call.proceed();
                } catch (Exception e) {
                    throw new IllegalStateException(e);
                }
            });
        }
    }

    @Test
    void aDuplicateDoesNotFailAnInterceptorsTransaction() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            site.start(
                    List.of(InOneTransaction.class, TablesTest.Pinned.class), "reliable-amqp.listener.max-attempts=1");

            site.wire.sendAll(site.queue + ".in", List.of("a", "a", "b"));

            eventually(() -> assertThat(site.entries("b")).isOne());
            assertThat(site.entries("a")).isOne();
            steadily(
                    Duration.ofMillis(300),
                    () -> assertThat(site.wire.depth(site.queue + ".in.dlq")).isZero());
        }
    }

    static class InBatches {
        private final Shop shop;

        InBatches(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in", idempotent = true, batchSize = 5, maxAttempts = 1)
        void on(List<String> texts) {
            texts.forEach(shop::save);
            assertThat(texts).doesNotContain("bad");
        }
    }

    @Test
    void batchesWorkInAnInterceptorsTransactionButAreRefusedWithTenants() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            assertThatThrownBy(() -> site.start(List.of(CHOOSES_TENANT, InBatches.class), FROM_INTERCEPTOR))
                    .hasStackTraceContaining("messages of several tenants");
            site.start(List.of(InOneTransaction.class, InBatches.class));

            site.wire.sendAll(site.queue + ".in", List.of("a", "a", "bad", "b", "a", "b", "c", "c", "a", "d"));

            assertThat(Wire.text(site.wire.take(site.queue + ".in.dlq"))).isEqualTo("bad");
            eventually(() -> assertThat(site.sql.queryForList("select text from entry", String.class))
                    .containsExactlyInAnyOrder("a", "b", "c", "d"));
            assertThat(site.count("reliable_inbox")).isEqualTo(4);
        }
    }

    @Test
    void aSendIsInterceptedOnceAndBeforeTheOutboxKeepsIt() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            List<Thread> calls = new CopyOnWriteArrayList<>();
            SendInterceptor stamp = (exchange, key, message) -> {
                calls.add(Thread.currentThread());
                message.getMessageProperties().setHeader("tenant", "a");
            };

            site.start(List.of(stamp), Site.OUTBOX).bean(Shop.class).order("kept");

            assertThat(site.arrivals())
                    .extracting(each -> Wire.header(each, "tenant"))
                    .containsExactly("a");
            assertThat(calls).containsExactly(Thread.currentThread());
        }
    }

    static class Postponing {
        private final AtomicBoolean waited = new AtomicBoolean();
        private final Shop shop;

        Postponing(Shop shop) {
            this.shop = shop;
        }

        @ReliableListener(queue = "${q}.in")
        void on(String text) {
            if (text.equals("b") && !waited.getAndSet(true)) {
                throw RetryLaterException.after(Duration.ZERO);
            }
            shop.save(text);
        }
    }

    @Test
    void itemsThatAnInterceptorsTransactionHasUndoneRunAgainAfterAWait() throws Exception {
        try (Site site = new Site(Stack.H2_JDBC)) {
            site.start(List.of(InOneTransaction.class, Postponing.class));

            site.wire.send(
                    "",
                    site.queue + ".in",
                    Wire.withId("batch")
                            .contentType("text/plain")
                            .headers(Map.of("springBatchFormat", "lengthHeader4")),
                    "\0\0\0\1a\0\0\0\1b");

            eventually(() -> assertThat(site.entries("b")).isOne());
            assertThat(site.entries("a")).isOne();
        }
    }

    @Test
    void routingToAReadReplicaKeepsWorking() throws Exception {
        try (Site primary = new Site(Stack.H2_JDBC);
                Site replica = new Site(Stack.H2_JDBC)) {
            DataSource source = new LazyConnectionDataSourceProxy(router(
                    primary,
                    replica,
                    () -> TransactionSynchronizationManager.isCurrentTransactionReadOnly() ? "other" : null));
            Shop shop = primary.start(List.of(source, TablesTest.Pinned.class), Site.OUTBOX)
                    .bean(Shop.class);

            shop.order("sent");
            primary.wire.sendAll(primary.queue + ".in", List.of("handled"));

            assertThat(texts(primary.arrivals())).containsExactly("sent");
            eventually(() -> assertThat(primary.entries("handled")).isOne());
            TransactionTemplate readOnly = new TransactionTemplate(shop.transactions.getTransactionManager());
            readOnly.setReadOnly(true);
            readOnly.executeWithoutResult(
                    status -> assertThat(shop.outbox().backlog().rows()).isZero());
        }
    }

    @Test
    void aReadOnlyPoolIsAReplicaHoweverTheRouterChoosesIt() throws Exception {
        try (Site primary = new Site(Stack.POSTGRESQL_JDBC);
                Site replica = new Site(Stack.POSTGRESQL_JDBC);
                HikariDataSource readOnly = new HikariDataSource()) {
            readOnly.setDataSource(source(replica));
            readOnly.setMaximumPoolSize(1);
            readOnly.setReadOnly(true);
            primary.start(List.of(router(source(primary), readOnly, TENANT::get), TablesTest.Pinned.class));

            primary.wire.sendAll(primary.queue + ".in", List.of("handled"));

            eventually(() -> assertThat(primary.entries("handled")).isOne());
        }
    }

    @Test
    void aSecondPoolOnTheSameDatabaseKeepsWorking() throws Exception {
        try (Site site = new Site(Stack.POSTGRESQL_JDBC)) {
            DataSource batch = new DriverManagerDataSource(
                    site.place.url() + "&ApplicationName=batch", site.place.user(), site.place.password());
            Shop shop = site.start(
                            List.of(router(source(site), batch, TENANT::get), TablesTest.Pinned.class), Site.OUTBOX)
                    .bean(Shop.class);

            TENANT.set("other");
            shop.order("sent");

            assertThat(texts(site.arrivals())).containsExactly("sent");
        }
    }

    private static DataSource source(Site site) {
        return new DriverManagerDataSource(site.place.url(), site.place.user(), site.place.password());
    }

    private static DataSource router(Site byDefault, Site other, Supplier<String> key) {
        return router(source(byDefault), source(other), key);
    }

    private static DataSource router(DataSource byDefault, DataSource other, Supplier<String> key) {
        AbstractRoutingDataSource router = new AbstractRoutingDataSource() {
            @Override
            protected Object determineCurrentLookupKey() {
                return key.get();
            }
        };
        router.setDefaultTargetDataSource(byDefault);
        router.setTargetDataSources(Map.of("other", other));
        router.initialize();
        return router;
    }
}
