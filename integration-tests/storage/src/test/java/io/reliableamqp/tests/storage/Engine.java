package io.reliableamqp.tests.storage;

import io.reliableamqp.test.DatabaseServer;
import io.reliableamqp.test.MariaDbServer;
import io.reliableamqp.test.PostgresServer;
import io.reliableamqp.tests.support.Wire;
import java.sql.SQLException;
import java.util.function.Supplier;
import org.h2.tools.Server;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jdbc.datasource.DriverManagerDataSource;
import org.springframework.util.function.SingletonSupplier;

/** A kind of database, with one server for all tests. No test kills it, so it need not sync. */
enum Engine {
    H2,
    POSTGRESQL,
    MARIADB;

    private static final Supplier<DatabaseServer> POSTGRES =
            SingletonSupplier.of(() -> PostgresServer.start("fsync=off"));
    private static final Supplier<DatabaseServer> MARIA =
            SingletonSupplier.of(() -> MariaDbServer.start("innodb_flush_log_at_trx_commit=0", "userstat=1"));
    private static final Supplier<Server> H2_OVER_TCP = SingletonSupplier.of(Engine::startH2);

    /** Where an empty database is. */
    record Place(String url, String user, String password, int port) {

        String[] properties() {
            return new String[] {
                "spring.datasource.url=" + url,
                "spring.datasource.username=" + user,
                "spring.datasource.password=" + password
            };
        }

        Place through(int otherPort) {
            return new Place(url.replace(":" + port + "/", ":" + otherPort + "/"), user, password, otherPort);
        }
    }

    Place create() {
        String name = Wire.unique("db");
        if (this == H2) {
            String database = "mem:" + name + ";DB_CLOSE_DELAY=-1";
            run(new Place("jdbc:h2:" + database, "sa", "sa", 0), "select 1");
            int port = H2_OVER_TCP.get().getPort();
            return new Place("jdbc:h2:tcp://127.0.0.1:" + port + "/" + database, "sa", "sa", port);
        }
        DatabaseServer server = (this == POSTGRESQL ? POSTGRES : MARIA).get();
        run(new Place(server.jdbcUrl(), server.user(), server.password(), 0), "create schema " + name);
        String url = this == POSTGRESQL
                ? server.jdbcUrl() + "?currentSchema=" + name
                : server.jdbcUrl().replaceFirst("test$", name);
        return new Place(url, server.user(), server.password(), server.port());
    }

    private static void run(Place place, String statement) {
        new JdbcTemplate(new DriverManagerDataSource(place.url, place.user, place.password)).execute(statement);
    }

    private static Server startH2() {
        try {
            return Server.createTcpServer("-tcpPort", "0", "-tcpDaemon").start();
        } catch (SQLException e) {
            throw new IllegalStateException(e);
        }
    }
}
