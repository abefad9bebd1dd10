create table reliable_inbox (
    record_hash binary(32) primary key,
    listener_id varchar(255) not null,
    recorded_at bigint not null,
    index reliable_inbox_age (recorded_at)
) engine = InnoDB default character set utf8mb4;
