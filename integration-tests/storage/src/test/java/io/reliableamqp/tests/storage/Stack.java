package io.reliableamqp.tests.storage;

/** A database with a kind of transaction manager. */
enum Stack {
    H2_JDBC(Engine.H2, false),
    H2_JPA(Engine.H2, true),
    POSTGRESQL_JDBC(Engine.POSTGRESQL, false),
    POSTGRESQL_JPA(Engine.POSTGRESQL, true),
    MARIADB_JDBC(Engine.MARIADB, false),
    MARIADB_JPA(Engine.MARIADB, true);

    final Engine engine;
    final boolean jpa;

    Stack(Engine engine, boolean jpa) {
        this.engine = engine;
        this.jpa = jpa;
    }

    static Stack jdbcOn(Engine engine) {
        return valueOf(engine + "_JDBC");
    }

    /** Each Boot ignores the other's name. */
    String setting() {
        return "spring.autoconfigure.exclude="
                + (jpa
                        ? ""
                        : "org.springframework.boot.hibernate.autoconfigure.HibernateJpaAutoConfiguration,"
                                + "org.springframework.boot.autoconfigure.orm.jpa.HibernateJpaAutoConfiguration");
    }
}
